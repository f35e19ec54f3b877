package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	// shareTimeout is longer than any other operation on a workspace can take.
	shareTimeout = 6 * time.Minute
	// shareNoticeDelay is how long the command waits before it says that it is waiting.
	shareNoticeDelay = 3 * time.Second
)

// A shareRequest is the command line of share or unshare.
type shareRequest struct {
	workspace, service         string
	port                       int32
	with                       []string
	access                     string
	tcp, udp, keepHost, remove bool
}

// parse reads "NAME", "NAME/SERVICE" or "NAME PORT". The flag --name may have set the service already.
func (r *shareRequest) parse(args []string) error {
	if len(args) == 0 || len(args) > 2 {
		return errors.New("give NAME, NAME/SERVICE or NAME PORT")
	}
	workspace, service, hasSlash := strings.Cut(args[0], "/")
	if len(args) == 2 {
		port, err := strconv.ParseUint(args[1], 10, 16)
		if err != nil || port == 0 {
			return fmt.Errorf("%q is not a port from 1 to 65535; a service is %s/SERVICE, and a user goes in --with", args[1], workspace)
		}
		r.port = int32(port)
	} else if r.service != "" || r.tcp || r.udp || r.keepHost {
		return errors.New("--name, --tcp, --udp and --keep-host need a PORT")
	}
	r.workspace, r.service = workspace, cmp.Or(r.service, service)
	if hasSlash || r.service != "" {
		return resource.CheckName("service", r.service)
	}
	return nil
}

func (r *shareRequest) namesService() bool { return r.service != "" || r.port != 0 }

// sharing holds the settings that a workspace's owner has made for its services, and the resulting RDEAgent.
type sharing struct {
	name, etag string
	settings   map[string]restapi.WorkspaceService
	agent      *crds.RDEAgent
	origin     restapi.Origin
}

// A shareEdit returns the new setting for a service. A nil or empty result removes the setting.
type shareEdit func(s *sharing, service string) (*restapi.WorkspaceService, error)

func (s *sharing) templateService(name string) (service crds.Service, ok bool) {
	service = serviceNamed(s.origin.BaseServices(s.agent), name)
	return service, service.Name != ""
}

// serviceNamed returns the zero Service if none has the name.
func serviceNamed(services []crds.Service, name string) crds.Service {
	return find(services, func(s crds.Service) bool { return s.Name == name })
}

// serviceFor returns the name of the service that a request means, or "" for all services.
func (s *sharing) serviceFor(r shareRequest) string {
	if r.service != "" || r.port == 0 {
		return r.service
	}
	onPort := func(udp bool) string {
		matches := func(port int32, protocol crds.Protocol) bool {
			return port == r.port && (protocol == crds.ProtocolUDP) == udp
		}
		return cmp.Or(
			find(s.agent.Spec.EffectiveServices(), func(service crds.Service) bool { return matches(service.Port, service.Protocol) }).Name,
			find(slices.Sorted(maps.Keys(s.settings)), func(name string) bool { return matches(s.settings[name].Port, s.settings[name].Protocol) }),
		)
	}
	if r.udp {
		return cmp.Or(onPort(true), udpServiceName(r.port))
	}
	return cmp.Or(onPort(false), crds.PortServiceName(r.port))
}

// udpServiceName returns the default name of a UDP port, which leaves port-PORT to TCP's port of that number.
func udpServiceName(port int32) string { return fmt.Sprint("udp-", port) }

// foundPort returns the port that the agent has found and that goes by a service's name, or 0.
func (s *sharing) foundPort(name string) int32 {
	return find(s.agent.Status.Ports, func(p crds.PortStatus) bool { return crds.PortServiceName(p.Port) == name }).Port
}

func (s *sharing) noSuchService(name string) error {
	var names []string
	for _, service := range s.agent.Spec.EffectiveServices() {
		names = append(names, service.Name)
	}
	return fmt.Errorf(`%s has no service %q, only %s; "warren share %[1]s PORT" adds one`, s.name, name, strings.Join(names, ", "))
}

// findWorkspace accepts a workspace's name, its RDEAgent's name, or from an administrator OWNER.NAME.
func (a *app) findWorkspace(name string) (t resource.Target, err error) {
	if strings.Contains(name, ".") && manifest.ResourceName.MatchString(name) {
		return a.target(resource.Workspace, name), nil
	} else if err := resource.CheckName("name", name); err != nil {
		return t, err
	}
	t, err = a.workspaceOrAgent(name)
	if err != nil || t.Kind == resource.Workspace {
		return t, err
	}
	if _, err := a.client.Get(a.ctx, t.Namespace, name); err != nil {
		return t, err
	}
	return t, fmt.Errorf("%s is a plain RDEAgent, not a workspace; an administrator shares it by setting access or sharedWith in its spec.services", name)
}

func (a *app) readSharing(t resource.Target, name string) (*sharing, error) {
	workspace, err := a.client.GetResource(a.ctx, t.Path())
	if err != nil {
		return nil, err
	}
	agent, err := a.client.Get(a.ctx, t.Namespace, restapi.WorkspaceAgentName(workspace.SystemData.CreatedBy, t.Name[strings.LastIndex(t.Name, ".")+1:]))
	if resource.IsNotFound(err) {
		return nil, fmt.Errorf(`%s has no RDEAgent, so nobody can reach it; "warren create %s" makes one`, t, name)
	} else if err != nil {
		return nil, err
	}
	origin, _ := restapi.OriginOf(agent)
	return &sharing{name: name, etag: workspace.ETag, settings: resource.Properties[restapi.Workspace](workspace).Services, agent: agent, origin: origin}, nil
}

// editSharing connects, makes the edit unless it is nil, and prints the result.
func (a *app) editSharing(r shareRequest, edit shareEdit) error {
	if err := a.connect(); err != nil {
		return err
	}
	t, err := a.findWorkspace(r.workspace)
	service := r.service
	if err == nil && edit != nil {
		service, err = a.writeSharing(t, r, edit)
	}
	if err != nil {
		return err
	}
	if r.remove {
		a.stdout.Linef("%s/%s removed", r.workspace, service)
		return nil
	}
	s, err := a.readSharing(t, r.workspace)
	if err != nil {
		return err
	}
	return a.printSharing(s, service)
}

// writeSharing reads, edits and writes, and starts again if another change of the workspace comes between.
func (a *app) writeSharing(t resource.Target, r shareRequest, edit shareEdit) (service string, _ error) {
	retry := backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	for start, notified := time.Now(), false; ; {
		s, err := a.readSharing(t, r.workspace)
		if err != nil {
			return "", err
		}
		service = s.serviceFor(r)
		setting, err := edit(s, service)
		if err != nil {
			return "", err
		}
		if base, _ := s.templateService(service); setting != nil && setting.Protocol == crds.ProtocolSSH && base.Protocol != crds.ProtocolSSH {
			setting.Protocol = "" // The service is no longer a shell.
		}
		// A write that changes nothing would count as a request to start the workspace afresh.
		want := output.Value(cmp.Or(setting, new(restapi.WorkspaceService)))
		if want == output.Value(s.settings[service]) && want == output.Value(s.origin.Services[service]) {
			return service, nil
		}
		w, err := a.client.SetService(a.ctx, t.Path(), s.etag, service, setting)
		apiErr := resource.APIError(err)
		conflict := apiErr.Status == http.StatusPreconditionFailed || apiErr.Code == "AnotherOperationInProgress"
		switch {
		case err == nil:
			return service, a.client.Await(a.ctx, w, func(step string) { a.stderr.Linef("%s", step) })
		case len(apiErr.Details) > 0:
			return "", errors.New(strings.ReplaceAll(apiErr.Message, "properties.services.", r.workspace+"/"))
		case !conflict || time.Since(start) > shareTimeout:
			return "", err
		case !notified && time.Since(start) > shareNoticeDelay:
			notified = true
			a.stderr.Linef(`Waiting for another change of %s to end; "warren stop" ends it, and all access, at once.`, t)
		}
		if !retry.Wait(a.ctx) {
			return "", a.ctx.Err()
		}
	}
}

// printSharing prints who can reach one service, or with "" each service.
func (a *app) printSharing(s *sharing, only string) error {
	services := s.agent.Spec.EffectiveServices()
	if only != "" && serviceNamed(services, only).Name == "" && s.settings[only].Port == 0 && s.foundPort(only) == 0 {
		return s.noSuchService(only)
	}
	var openTo string
	var sharedShells []string
	t := a.stdout.Table("")
	t.Row("SERVICE", "PORT", "ACCESS", "SHARED WITH", "ADDRESS")
	for _, service := range services {
		if only != "" && service.Name != only {
			continue
		}
		address := fmt.Sprintf("warren connect %s/%s", s.name, service.Name)
		if service.Protocol == crds.ProtocolUDP {
			address = fmt.Sprintf("warren forward %s/%s", s.name, service.Name)
		}
		if all := output.Addresses(serviceStatus(s.agent, service.Name), a.tcpHost()); len(all) > 0 {
			address = preferredAddress(all)
			service.Access = cmp.Or(service.Access, crds.AccessPublic) // Only a public service gets a port.
		}
		port := fmt.Sprintf("%d/%s", service.Port, service.Protocol)
		if service.Protocol == crds.ProtocolSSH {
			port, address = string(service.Protocol), "warren ssh "+s.name
			service.Access = cmp.Or(service.Access, crds.AccessOwner)
			if service.Access != crds.AccessOwner || len(service.SharedWith) > 0 {
				sharedShells = append(sharedShells, service.Name)
			}
		}
		t.Row(service.Name, port, cmp.Or(string(service.Access), accessDefault), strings.Join(service.SharedWith, ","), address)
		openTo = map[crds.Access]string{crds.AccessPublic: "anyone", crds.AccessAuthenticated: "every user"}[service.Access]
	}
	for _, p := range s.agent.Status.Ports {
		// The status may not have caught up with a share of this port.
		name, isService := crds.PortServiceName(p.Port), slices.ContainsFunc(services, func(s crds.Service) bool { return s.Port == p.Port && s.Protocol != crds.ProtocolUDP })
		if (only == "" || only == name) && !isService {
			t.Row(name, fmt.Sprintf("%d/%s", p.Port, crds.ProtocolHTTP), string(crds.AccessOwner), "", foundPortSummary(p))
		}
	}
	err := t.Flush()
	for _, name := range sharedShells {
		a.stderr.Linef(`Sharing %s gives others a shell, which exposes the workspace's secrets and files; "warren unshare %s/%[1]s" ends that.`, name, s.name)
	}
	if only != "" && openTo != "" {
		a.stderr.Linef(`%s is open to %s; "--access owner" limits it to you and those it is shared with.`, only, openTo)
	}
	for _, name := range slices.Sorted(maps.Keys(s.settings)) {
		switch setting, service := s.settings[name], serviceNamed(services, name); {
		case only != "" && name != only, isInEffect(setting, service):
		case service.Protocol == crds.ProtocolSSH && setting.Protocol != crds.ProtocolSSH:
			a.stderr.Linef("%s has become built-in SSH, which asks for no key, so your earlier share of it does not apply.", name)
		default:
			a.stderr.Linef("%s: the template no longer allows all that you asked for, which is %s.", name, output.Value(s.settings[name]))
		}
	}
	return err
}

// preferredAddress picks one of a service's addresses. Browsers sign in only over HTTPS, except on
// localhost, whose certificate they do not trust.
func preferredAddress(all []string) string {
	if strings.Contains(all[0], ".localhost") {
		return all[0]
	}
	return all[len(all)-1]
}

// foundPortSummary returns a found port's address, and what it is.
func foundPortSummary(p crds.PortStatus) string {
	address := preferredAddress([]string{p.URL, cmp.Or(p.HTTPSURL, p.URL)})
	if p.Label == "" {
		return address + " (found)"
	}
	return fmt.Sprintf("%s (found: %s)", address, p.Label)
}

// isInEffect reports whether a service has all that its owner's setting asks for.
func isInEffect(setting restapi.WorkspaceService, service crds.Service) bool {
	userMissing := slices.ContainsFunc(setting.SharedWith, func(user string) bool { return !slices.Contains(service.SharedWith, user) })
	return service.Name != "" && (setting.Port == 0 || setting.Port == service.Port) && (setting.Access == "" || setting.Access == service.Access) &&
		(!userMissing || service.Access != crds.AccessOwner)
}
