// Package setup has what the control plane, the agent and warren-workspace tell each other about
// preparing a workload's container. docs/internals/workspaces.md shows the whole exchange.
package setup

// Where things are in a workload's container.
const (
	// ShareDir is the agent's --share-dir, which the container mounts read-only.
	ShareDir = "/opt/warren"
	// Program serves SSH and carries out a Config. The agent puts it there.
	Program = ShareDir + "/warren-workspace"
	// DefaultDirectory is the default of Config.Directory.
	DefaultDirectory = "/workspaces"
)

// The variables that a runtime sets for Program.
const (
	// ConfigVariable has a Config in JSON.
	ConfigVariable = "WARREN_SETUP"
	// MetadataVariable has the image's label devcontainer.metadata. It is not set by a runtime that
	// cannot read labels.
	MetadataVariable = "WARREN_IMAGE_METADATA"
	// UserVariable has the container's own user, if the runtime starts Program as root in that user's
	// place. Only root can give the files on a volume to a new user.
	UserVariable = "WARREN_CONTAINER_USER"
)

// The routes that an agent calls with its own token, on the host of its server URL.
const (
	// SecretsPath answers GET with a JSON object of the variables that the workspace's owner gave it.
	SecretsPath = "/agent/secrets"
	// PlanPath takes a Plan by PUT.
	PlanPath = "/agent/plan"
)

// Config has the fields of crds.Setup, which documents them, and what Program needs to know of the workload.
type Config struct {
	Directory string    `json:"directory,omitempty"`
	Home      string    `json:"home,omitempty"`
	Repo      string    `json:"repo,omitempty"`
	Ref       string    `json:"ref,omitempty"`
	Dotfiles  string    `json:"dotfiles,omitempty"`
	GitName   string    `json:"gitName,omitempty"`
	GitEmail  string    `json:"gitEmail,omitempty"`
	Secrets   []string  `json:"secrets,omitempty"`
	Processes []Process `json:"processes,omitempty"`
	Inspect   bool      `json:"inspect,omitempty"`

	// ID is the same for the life of the RDEAgent.
	ID string `json:"id,omitempty"`
	// Rebuild is new for each container that the user has asked for. The commands that run when a
	// container is created have run only if they ran with this value.
	Rebuild string `json:"rebuild,omitempty"`
	// Image is the workload container's.
	Image string `json:"image,omitempty"`
}

// A Process runs in the background.
type Process struct {
	Name    string   `json:"name,omitempty"`
	Command []string `json:"command,omitempty"`
}

// Status is how far Program has come with a Config.
type Status struct {
	State State `json:"state"`
	// Message is one line for people, which names the step or its failure.
	Message string `json:"message,omitempty"`
	// Rebuild is that of the Config. It tells this container's Status from its predecessor's.
	Rebuild string `json:"rebuild,omitempty"`
}

// Cloning and a URL begin the Message of a clone that runs, waits or has failed.
const Cloning = "cloning "

// A State sums up a Status.
type State string

// The states.
const (
	Running State = "Running"
	// NeedsKey says that a clone waits for the user's ssh agent. A session that runs
	// "Program clone" with the agent forwarded lets it go on.
	NeedsKey State = "NeedsKey"
	Failed   State = "Failed"
	Done     State = "Done"
)
