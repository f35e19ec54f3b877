package crds

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// MaxAutoPorts bounds autoPorts.
const MaxAutoPorts = 32

// Setup is what Warren's program does inside the workload container when that starts.
type Setup struct {
	// Directory is where the repository is cloned, in a folder of its name. It should be on a volume.
	// The default is /workspaces.
	Directory string `json:"directory,omitempty"`

	// Home is a directory on a volume, which becomes the user's home directory. It starts as a copy
	// of the one in the image. If it is not set, the image's own is used.
	Home string `json:"home,omitempty"`

	// Repo is the URL of a Git repository. It is cloned once, and never overwritten.
	Repo string `json:"repo,omitempty"`

	// Ref is the branch or tag to check out. The default is the repository's default branch.
	Ref string `json:"ref,omitempty"`

	// Dotfiles is the URL of a Git repository with the user's settings.
	Dotfiles string `json:"dotfiles,omitempty"`

	// GitName is Git's user.name, unless the user has set one.
	GitName string `json:"gitName,omitempty"`

	// GitEmail is Git's user.email, unless the user has set one.
	GitEmail string `json:"gitEmail,omitempty"`

	// Secrets name the owner's secrets that shells and commands get as variables. Only a workspace
	// that names them too gets their values.
	// +listType=atomic
	Secrets []string `json:"secrets,omitempty"`

	// Processes run in the background as the user, and are started again if they end.
	// +listType=atomic
	Processes []Process `json:"processes,omitempty"`

	// Inspect runs Warren's own image in place of the workload's, only to read the repository's
	// devcontainer.json. Warren sets it while it creates or rebuilds a workspace.
	Inspect bool `json:"inspect,omitempty"`
}

// Process is a program that runs beside the user's shells, such as a browser IDE.
type Process struct {
	// Name identifies the process in the log.
	Name string `json:"name,omitempty"`
	// Command is the program and its arguments.
	// +listType=atomic
	Command []string `json:"command,omitempty"`
}

// Build says how to make the workload container's image.
type Build struct {
	// Context is the directory that the build sees. It must be on one of the workload's volumes.
	Context string `json:"context,omitempty"`

	// Dockerfile is the path of the Dockerfile on that volume. If it is not set, the features are
	// added to the workload container's image.
	Dockerfile string `json:"dockerfile,omitempty"`

	// Target is the stage of the Dockerfile to build.
	Target string `json:"target,omitempty"`

	// Args are the build's arguments.
	Args map[string]string `json:"args,omitempty"`

	// AllowedImages are patterns, as in a template's allow.images, for the images that the Dockerfile
	// may start from or copy from. If there are none, it may use any.
	// +listType=atomic
	AllowedImages []string `json:"allowedImages,omitempty"`

	// Features has the options of each dev container feature in JSON, by the feature's reference.
	Features map[string]string `json:"features,omitempty"`
}

func (s *RDEAgentSpec) validateSetup(spec *field.Path) (errs field.ErrorList) {
	if s.AutoPorts < 0 || s.AutoPorts > MaxAutoPorts {
		errs = invalid(spec.Child("autoPorts"), s.AutoPorts, "must be between 0 and 32")
	}
	if at := spec.Child("setup"); s.Setup != nil {
		errs = slices.Concat(errs, s.needsContainer(at),
			validatePath(at.Child("directory"), s.Setup.Directory), validatePath(at.Child("home"), s.Setup.Home))
	}
	if at := spec.Child("build"); s.Build != nil {
		errs = slices.Concat(errs, s.needsContainer(at),
			validatePath(at.Child("context"), s.Build.Context), validatePath(at.Child("dockerfile"), s.Build.Dockerfile))
	}
	return errs
}

func (s *RDEAgentSpec) needsContainer(at *field.Path) field.ErrorList {
	if s.WorkloadContainer == nil {
		return field.ErrorList{field.Forbidden(at, "needs a workloadContainer")}
	}
	return nil
}
