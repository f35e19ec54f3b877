package restapi

import (
	"context"
	"net/http"
	"net/url"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	// BuiltInTag is "true" on a resource that Warren supplies, until an administrator replaces it.
	BuiltInTag = "builtIn"
	// PlanAnnotation is on a workspace's RDEAgent once its repository has been read, and holds a setup.Plan in JSON.
	PlanAnnotation = "frp.byai.io/plan"
	// NoDotfiles takes the place of a URL. It asks for none, and makes Warren forget the owner's.
	NoDotfiles = "none"
	// BuildLog takes the place of a container's name, and selects the output of pulls and builds.
	BuildLog = "build"
	// CodeRepositoryProblem ends the operation of a workspace whose Origin has a Problem.
	CodeRepositoryProblem = "RepositoryProblem"

	// Rebuild gives a workload a new container.
	Rebuild Action = "rebuild"
)

// A Source is what the owner of a workspace has put into it. Workspace documents the fields.
type Source struct {
	Repo     string   `json:"repo,omitempty"`
	Ref      string   `json:"ref,omitempty"`
	Image    string   `json:"image,omitempty"`
	Dotfiles string   `json:"dotfiles,omitempty"`
	Secrets  []string `json:"secrets,omitempty"`
}

// Source returns a workspace's.
func (w Workspace) Source() Source {
	return Source{Repo: w.Repo, Ref: w.Ref, Image: w.Image, Dotfiles: w.Dotfiles, Secrets: w.Secrets}
}

// Personal is what a workspace has from its owner's account.
type Personal struct {
	Dotfiles string `json:"dotfiles,omitempty"`
	GitName  string `json:"gitName,omitempty"`
	GitEmail string `json:"gitEmail,omitempty"`
}

// Allow is what a template lets its users, and their repositories, ask for. The default is nothing.
// docs/guides/templates.md describes each field.
type Allow struct {
	Repositories []string          `json:"repositories,omitempty"`
	Images       []string          `json:"images,omitempty"`
	Builds       bool              `json:"builds,omitempty"`
	Resources    AllowedResources  `json:"resources,omitzero"`
	Sidecars     AllowedSidecars   `json:"sidecars,omitzero"`
	VolumeSize   resource.Quantity `json:"volumeSize,omitzero"`
	Privileges   AllowedPrivileges `json:"privileges,omitzero"`
}

// AllowedResources are how far a repository's hostRequirements can raise a template's own.
type AllowedResources struct {
	CPU     resource.Quantity `json:"cpu,omitzero"`
	Memory  resource.Quantity `json:"memory,omitzero"`
	Storage resource.Quantity `json:"storage,omitzero"`
}

// AllowedSidecars are how many other services of a Compose file run, and the limits of each.
type AllowedSidecars struct {
	Count  int               `json:"count,omitempty"`
	CPU    resource.Quantity `json:"cpu,omitzero"`
	Memory resource.Quantity `json:"memory,omitzero"`
}

// AllowedPrivileges are those that a repository gets if it asks.
type AllowedPrivileges struct {
	Privileged   bool     `json:"privileged,omitempty"`
	Capabilities []string `json:"capabilities,omitempty"`
	Unconfined   bool     `json:"unconfined,omitempty"`
	HostPaths    []string `json:"hostPaths,omitempty"`
}

// Volumes names the volumes that outlast an RDEAgent or a workspace. Only an administrator names an owner.
func (c *Client) Volumes(ctx context.Context, namespace, name, owner string) ([]string, error) {
	return c.volumes(ctx, http.MethodGet, namespace, name, owner)
}

// DeleteVolumes deletes the volumes of an RDEAgent or a workspace that is gone, and returns their names.
func (c *Client) DeleteVolumes(ctx context.Context, namespace, name, owner string) ([]string, error) {
	return c.volumes(ctx, http.MethodDelete, namespace, name, owner)
}

func (c *Client) volumes(ctx context.Context, method, namespace, name, owner string) ([]string, error) {
	var page Page[string]
	request := call{method: method, path: RDEAgentPath(namespace, name) + "/volumes", out: &page}
	if owner != "" {
		request.query = url.Values{"owner": {owner}}
	}
	_, err := c.do(ctx, request)
	return page.Value, err
}
