package restapi

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/warren-rde/warren/crds"
)

// WorkloadsPath lists the workloads that the caller owns, or that are shared with them.
const WorkloadsPath = "/providers/" + Provider + "/workloads"

// A Workload is what its users need to know of an RDEAgent. It has nothing of the pod's
// spec, so it can be shown to those with whom it is shared.
type Workload struct {
	// ID is its identity, user-{owner}-{name}, and UID tells it from an earlier one.
	ID  string `json:"id"`
	UID string `json:"uid"`
	// Name is the workspace's, or else the RDEAgent's.
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	RDEAgent  string `json:"rdeAgent"`
	Owner     string `json:"owner"`
	// OwnerSlug is the owner as in ID, and in OWNER.NAME.
	OwnerSlug string `json:"ownerSlug"`
	// Team and Template are set for a workspace, for its owner and administrators.
	Team     string `json:"team,omitempty"`
	Template string `json:"template,omitempty"`
	// Mine says that the caller is its owner, and Shared that a service is shared with
	// them or their group. One that is neither may be any stranger's.
	Mine   bool `json:"mine"`
	Shared bool `json:"shared"`
	// Pod says that Warren runs it. Otherwise somebody starts its agent.
	Pod bool `json:"pod"`
	// Stoppable says that it has a pod or a command to put to sleep.
	Stoppable bool `json:"stoppable"`

	Phase crds.Phase `json:"phase"`
	// Reason and Message tell its owner and administrators why it is in that phase,
	// or why it is awake.
	Reason   string    `json:"reason,omitempty"`
	Message  string    `json:"message,omitempty"`
	SleepsAt time.Time `json:"sleepsAt,omitzero"`
	// SSHUser is the login name, if its spec has one.
	SSHUser string `json:"sshUser,omitempty"`
	// Services are those that the caller may reach.
	Services []WorkloadService `json:"services"`
	// Folder is where its shells start, for those who may open one.
	Folder string `json:"folder,omitempty"`

	// The rest is for its owner and administrators.

	// Ports are those that its agent has found.
	Ports []crds.PortStatus `json:"ports,omitempty"`
	// Repo and Ref are what it has cloned. LeftOut and Problem are as in Origin.
	Repo    string   `json:"repo,omitempty"`
	Ref     string   `json:"ref,omitempty"`
	LeftOut []string `json:"leftOut,omitempty"`
	Problem string   `json:"problem,omitempty"`
	// Setup is the SetUp condition, if it has one.
	Setup *WorkloadSetup `json:"setup,omitempty"`
	// Outdated says which change waits for a rebuild, if any.
	Outdated string `json:"outdated,omitempty"`
}

// WorkloadSetup has the reason and the message of a SetUp condition.
type WorkloadSetup struct {
	State   string `json:"state"`
	Message string `json:"message,omitempty"`
}

// A WorkloadService is one port of a Workload.
type WorkloadService struct {
	Name     string        `json:"name"`
	Protocol crds.Protocol `json:"protocol"`
	Port     int32         `json:"port"`
	Access   crds.Access   `json:"access"`
	// URL is an HTTP service's, and PublicPort a public TCP or UDP service's.
	URL        string            `json:"url,omitempty"`
	PublicPort int32             `json:"publicPort,omitempty"`
	State      crds.ServiceState `json:"state,omitempty"`
	// SharedWith is shown only to the owner and to administrators.
	SharedWith []string `json:"sharedWith,omitempty"`
}

// WorkloadList is one page. Total and Phases count all pages.
type WorkloadList struct {
	Value    []Workload         `json:"value"`
	NextLink string             `json:"nextLink,omitempty"`
	Total    int                `json:"total"`
	Phases   map[crds.Phase]int `json:"phases"`
}

// Workloads returns the caller's own, and those that are shared with them.
func (c *Client) Workloads(ctx context.Context) ([]Workload, error) {
	return listAll[Workload](ctx, c, WorkloadsPath)
}

// WorkloadsNamed returns those called NAME or OWNER.NAME that the caller may reach,
// their own first. It stops after one page.
func (c *Client) WorkloadsNamed(ctx context.Context, name string) ([]Workload, error) {
	var page WorkloadList
	_, err := c.do(ctx, call{method: http.MethodGet, path: WorkloadsPath, query: url.Values{"name": {name}}, out: &page})
	return page.Value, err
}
