package setup

// MaxPlan bounds a Plan's JSON.
const MaxPlan = 64 << 10

// A Plan is the part of a repository's devcontainer.json that only the control plane can carry out.
// It comes from inside a workspace, so the control plane trusts none of it. Paths are absolute, in the container.
type Plan struct {
	// Rebuild is that of the Config under which the Plan was made.
	Rebuild string `json:"rebuild,omitempty"`
	// Error says why the repository or its file could not be read. The other fields are then empty.
	Error string `json:"error,omitempty"`
	// File is the path in the repository of the file that was read. It is empty if there is none.
	File string `json:"file,omitempty"`

	Image string `json:"image,omitempty"`
	Build *Build `json:"build,omitempty"`
	// Features has each feature's options in JSON, by its reference.
	Features map[string]string `json:"features,omitempty"`
	// User is containerUser, and Env is containerEnv.
	User string            `json:"user,omitempty"`
	Env  map[string]string `json:"env,omitempty"`
	// Folder is workspaceFolder, where shells start.
	Folder string `json:"folder,omitempty"`
	// Needs is hostRequirements.
	Needs Resources `json:"needs,omitzero"`
	// Service is the workload's own name in its Compose file, and Sidecars are the other services.
	Service  string    `json:"service,omitempty"`
	Sidecars []Sidecar `json:"sidecars,omitempty"`
	// Hosts are the names by which the services of the Compose file expect to reach each other.
	Hosts []string `json:"hosts,omitempty"`
	// Volumes are the named volumes of the workload's own container.
	Volumes []Mount `json:"volumes,omitempty"`

	// Privileges are granted only if the template allows them.
	Privileges Privileges `json:"privileges,omitzero"`
	// LeftOut has a line for each setting that Warren never carries out, with the reason.
	LeftOut []string `json:"leftOut,omitempty"`
}

// A Build makes an image from a Dockerfile.
type Build struct {
	Context    string            `json:"context"`
	Dockerfile string            `json:"dockerfile"`
	Target     string            `json:"target,omitempty"`
	Args       map[string]string `json:"args,omitempty"`
}

// Resources are the least that a workload needs. Memory and Storage are in bytes.
type Resources struct {
	CPUs    int64 `json:"cpus,omitempty"`
	Memory  int64 `json:"memory,omitempty"`
	Storage int64 `json:"storage,omitempty"`
	GPU     bool  `json:"gpu,omitempty"`
}

// A Sidecar is a container that shares the workload's localhost.
type Sidecar struct {
	Name       string            `json:"name"`
	Image      string            `json:"image"`
	Entrypoint []string          `json:"entrypoint,omitempty"`
	Command    []string          `json:"command,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	Volumes    []Mount           `json:"volumes,omitempty"`
}

// A Mount puts a named volume, or among Privileges a path of the host, at Target.
type Mount struct {
	Source   string `json:"source"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"readOnly,omitempty"`
}

// Privileges are what a file asks for beyond an ordinary container.
type Privileges struct {
	Privileged   bool     `json:"privileged,omitempty"`
	Capabilities []string `json:"capabilities,omitempty"`
	// Unconfined turns seccomp off.
	Unconfined bool    `json:"unconfined,omitempty"`
	HostPaths  []Mount `json:"hostPaths,omitempty"`
}

// A PortAttribute is what devcontainer.json says about a range of ports. It stays in the workspace.
type PortAttribute struct {
	// From and To are inclusive. The first entry that has a port counts.
	From  uint16 `json:"from"`
	To    uint16 `json:"to"`
	Label string `json:"label,omitempty"`
	// Ignore gives the ports no link. Forward gives the one port a link even before it is in use.
	Ignore  bool `json:"ignore,omitempty"`
	Forward bool `json:"forward,omitempty"`
}
