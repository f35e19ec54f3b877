package restapi

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"time"

	"github.com/warren-rde/warren/crds"
)

// The built-in types.
const (
	RDEAgentType  = Provider + "/rdeAgents"
	ServiceType   = Provider + "/services"
	TemplateType  = Provider + "/templates"
	WorkspaceType = Provider + "/workspaces"
	TeamType      = Provider + "/subscriptions"
	ProviderType  = Provider + "/resourceProviders"

	// ProvidersPath is that of the registered providers, and TeamsPath that of teams.
	ProvidersPath = "/providers/" + ProviderType
	TeamsPath     = "/subscriptions"

	// OperationHeader has the URL of an operation's status.
	OperationHeader = "Azure-AsyncOperation"
	// TeamLabel says in a manifest which team a resource is for.
	TeamLabel = "frp.byai.io/team"
)

// The states in which an operation ends, and two of a team's.
const (
	Succeeded = "Succeeded"
	Failed    = "Failed"

	Registered = "Registered"
	Deleted    = "Deleted"
)

// ResourcePath returns the path of a resource of a type such as TemplateType. With
// no name it is that of a list, which with no namespace is of all.
func ResourcePath(team, namespace, kind, name string) string {
	path := TeamsPath + "/" + team
	if namespace != "" {
		path += "/resourceGroups/" + namespace
	}
	path += "/providers/" + kind
	if name != "" {
		path += "/" + name
	}
	return path
}

// A Resource is one of any type.
type Resource struct {
	ID         string            `json:"id,omitempty"`
	Name       string            `json:"name,omitempty"`
	Type       string            `json:"type,omitempty"`
	ETag       string            `json:"etag,omitempty"`
	Location   string            `json:"location,omitempty"`
	Tags       map[string]string `json:"tags,omitempty"`
	Properties json.RawMessage   `json:"properties"`
	SystemData SystemData        `json:"systemData,omitzero"`
	// State is a team's.
	State string `json:"state,omitempty"`
}

// SystemData says who made and changed a resource.
type SystemData struct {
	CreatedBy      string    `json:"createdBy,omitempty"`
	CreatedAt      time.Time `json:"createdAt,omitzero"`
	LastModifiedBy string    `json:"lastModifiedBy,omitempty"`
	LastModifiedAt time.Time `json:"lastModifiedAt,omitzero"`
}

// OperationStatus is how far an operation has come.
type OperationStatus struct {
	ID              string            `json:"id"`
	Name            string            `json:"name"`
	Status          string            `json:"status"`
	StartTime       time.Time         `json:"startTime"`
	EndTime         time.Time         `json:"endTime,omitzero"`
	PercentComplete uint32            `json:"percentComplete"`
	Properties      OperationProgress `json:"properties,omitzero"`
	Error           *Error            `json:"error,omitempty"`
}

// OperationProgress is for people.
type OperationProgress struct {
	Message string `json:"message,omitempty"`
	// LastFault is why an earlier attempt failed.
	LastFault string `json:"lastFault,omitempty"`
}

// A Team is a set of users, with what an administrator gave them.
type Team struct {
	ID    string `json:"id,omitempty"`
	Name  string `json:"name,omitempty"`
	Type  string `json:"type,omitempty"`
	State string `json:"state,omitempty"`
	// RegistrationDate is in the contract, and is ignored.
	RegistrationDate string          `json:"registrationDate,omitempty"`
	Properties       *TeamProperties `json:"properties,omitempty"`
}

// TeamProperties are those of a Team.
type TeamProperties struct {
	// Members are users' names, group:NAME, or * for all.
	Members           []string `json:"members,omitempty"`
	Namespaces        []string `json:"namespaces,omitempty"`
	WorkspacesPerUser *int32   `json:"workspacesPerUser,omitempty"`
}

// A ResourceProvider is the registration of a namespace of types.
type ResourceProvider struct {
	ID         string             `json:"id,omitempty"`
	Name       string             `json:"name,omitempty"`
	Type       string             `json:"type,omitempty"`
	Properties ProviderProperties `json:"properties"`
}

// ProviderProperties are read-only, but for the Address.
type ProviderProperties struct {
	Address       string   `json:"address"`
	Types         []string `json:"types,omitempty"`
	Subscriptions []string `json:"subscriptions,omitempty"`
	Ready         bool     `json:"ready"`
	Message       string   `json:"message,omitempty"`
}

// A Template is a template's properties.
type Template struct {
	Description string         `json:"description,omitempty"`
	Parameters  []Parameter    `json:"parameters,omitempty"`
	Workload    map[string]any `json:"workload"`
	Sharing     *Sharing       `json:"sharing,omitempty"`
	Allow       Allow          `json:"allow,omitzero"`
	// IDE adds a browser IDE to the workload. IDEImage names a copy of the stock image that it comes from.
	IDE      bool   `json:"ide,omitempty"`
	IDEImage string `json:"ideImage,omitempty"`
}

// DefaultTemplate is the template of a workspace that names only a repository or an image. It is
// built in, unless an administrator has published one of that name.
const DefaultTemplate = "default"

// Sharing is what the owners of a template's workspaces may do with their ports.
type Sharing struct {
	// MaxAccess is AccessShared unless it is set.
	MaxAccess  crds.Access `json:"maxAccess,omitempty"`
	ExtraPorts *int        `json:"extraPorts,omitempty"`
}

const (
	// AccessShared lies between owner and authenticated: it allows sharedWith.
	AccessShared crds.Access = "shared"
	// DefaultExtraPorts is for a template that does not say.
	DefaultExtraPorts = 5
)

// A Parameter is something that a template leaves to its users.
type Parameter struct {
	Name        string   `json:"name"`
	Type        string   `json:"type"`
	Description string   `json:"description,omitempty"`
	Default     any      `json:"default,omitempty"`
	Enum        []any    `json:"enum,omitempty"`
	Minimum     *float64 `json:"minimum,omitempty"`
	Maximum     *float64 `json:"maximum,omitempty"`
	Pattern     string   `json:"pattern,omitempty"`
	MaxLength   int      `json:"maxLength,omitempty"`
}

// A Workspace is a workspace's properties.
type Workspace struct {
	Template   string         `json:"template"`
	Parameters map[string]any `json:"parameters,omitempty"`
	// Repo is cloned into the workspace, at the branch or tag Ref.
	Repo string `json:"repo,omitempty"`
	Ref  string `json:"ref,omitempty"`
	// Image replaces the image of the template and of the repository's devcontainer.json.
	Image string `json:"image,omitempty"`
	// Dotfiles is a repository with the owner's settings.
	Dotfiles string `json:"dotfiles,omitempty"`
	// Secrets name those of the owner's secrets that the workspace gets as variables.
	Secrets []string `json:"secrets,omitempty"`
	// Services has the owner's shares and extra ports, by name.
	Services map[string]WorkspaceService `json:"services,omitempty"`
	// These are read-only.
	RDEAgent          string `json:"rdeAgent,omitempty"`
	ProvisioningState string `json:"provisioningState,omitempty"`
}

// A WorkspaceService shares one of the template's services or, with a Port, adds one.
type WorkspaceService struct {
	Port        int32         `json:"port,omitempty"`
	Protocol    crds.Protocol `json:"protocol,omitempty"`
	Access      crds.Access   `json:"access,omitempty"`
	SharedWith  []string      `json:"sharedWith,omitempty"`
	RewriteHost *bool         `json:"rewriteHost,omitempty"`
}

// For returns the share as it applies to one of the template's services. A shell is opened only by a
// share that says the protocol SSH. Any other was made for an earlier service of that name, such as
// an sshd that still asked for a key.
func (s WorkspaceService) For(service crds.Service) WorkspaceService {
	switch {
	case service.Protocol != crds.ProtocolSSH || s.Protocol == crds.ProtocolSSH:
		return s
	case s.Access == crds.AccessOwner:
		return WorkspaceService{Access: crds.AccessOwner}
	}
	return WorkspaceService{}
}

// OriginAnnotation is on a workspace's RDEAgent, and holds an Origin in JSON.
const OriginAnnotation = "frp.byai.io/workspace"

// An Origin says what an RDEAgent was made from. Its alias is the workspace's name.
type Origin struct {
	Team       string         `json:"team"`
	Template   string         `json:"template"`
	Parameters map[string]any `json:"parameters,omitempty"`
	// Digest is that of the template as it then was.
	Digest string `json:"digest"`
	// Services are the workspace's. If it has any, TemplateServices are the spec's without them.
	Services         map[string]WorkspaceService `json:"services,omitempty"`
	TemplateServices []crds.Service              `json:"templateServices,omitempty"`
	// OwnerPorts are the template's services whose ports come from parameters.
	OwnerPorts []string `json:"ownerPorts,omitempty"`
	// SSHKeys has a digest of each of the spec's keys that is the owner's, and not the template's.
	SSHKeys []string `json:"sshKeys,omitempty"`

	Source   Source   `json:"source,omitzero"`
	Personal Personal `json:"personal,omitzero"`
	// Folder is where shells start, and File is the repository's devcontainer.json, if it has one.
	Folder string `json:"folder,omitempty"`
	File   string `json:"file,omitempty"`
	// LeftOut has a line for each setting of that file that has no effect.
	LeftOut []string `json:"leftOut,omitempty"`
	// Problem says why the workspace runs its template's container and not its repository's.
	Problem string `json:"problem,omitempty"`
}

// OwnerChose reports whether a service's port is the owner's choice, as an extra port or by a parameter.
func (o Origin) OwnerChose(service string) bool {
	return slices.Contains(o.OwnerPorts, service) ||
		o.Services[service].Port != 0 && !slices.ContainsFunc(o.TemplateServices, func(s crds.Service) bool { return s.Name == service })
}

// BaseServices returns the services that the RDEAgent with this origin has from its template.
func (o Origin) BaseServices(agent *crds.RDEAgent) []crds.Service {
	if o.TemplateServices != nil {
		return o.TemplateServices
	}
	return agent.Spec.EffectiveServices()
}

// OriginOf reports whether an RDEAgent is a workspace's.
func OriginOf(agent *crds.RDEAgent) (origin Origin, ok bool) {
	ok = json.Unmarshal([]byte(agent.Annotations[OriginAnnotation]), &origin) == nil && origin.Team != "" && agent.Spec.Alias != ""
	return origin, ok
}

// WorkspaceAgentName returns the name of a workspace's RDEAgent. Only one that had
// to be shortened is as long as a name can be, so no other can be the same.
func WorkspaceAgentName(owner, workspace string) string {
	const longest = 63
	name := "ws-" + crds.OwnerSlug(owner) + "-" + workspace
	if len(name) < longest {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return name[:longest-20] + hex.EncodeToString(sum[:10])
}
