package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/manifest"
)

const (
	// sharePatience outlasts any other operation on a workspace. shareNotice is when waiting is mentioned.
	sharePatience = 6 * time.Minute
	shareNotice   = 3 * time.Second
)

// shares is what a workspace's owner has asked for, and the RDEAgent that came of it.
type shares struct {
	name, etag string
	wishes     map[string]api.WorkspaceService
	agent      *crds.RDEAgent
	origin     api.Origin
}

// A shareEdit returns the new wish for a service. Nil, or an empty one, removes it.
type shareEdit func(s *shares, service string) (*api.WorkspaceService, error)

// own returns one of the template's services.
func (s *shares) own(name string) (crds.Service, bool) {
	if s.origin.TemplateServices != nil {
		return serviceNamed(s.origin.TemplateServices, name)
	}
	return serviceNamed(s.agent.Spec.EffectiveServices(), name)
}

func serviceNamed(services []crds.Service, name string) (crds.Service, bool) {
	if i := slices.IndexFunc(services, func(s crds.Service) bool { return s.Name == name }); i >= 0 {
		return services[i], true
	}
	return crds.Service{}, false
}

// serviceFor returns the name that a request means, which is empty for all.
func (s *shares) serviceFor(r shareRequest) string {
	if r.service != "" || r.port == 0 {
		return r.service
	}
	for _, service := range s.agent.Spec.EffectiveServices() {
		if service.Port == r.port {
			return service.Name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.wishes)) {
		if s.wishes[name].Port == r.port {
			return name
		}
	}
	return fmt.Sprint("port-", r.port)
}

func (s *shares) noService(name string) error {
	var names []string
	for _, service := range s.agent.Spec.EffectiveServices() {
		names = append(names, service.Name)
	}
	return fmt.Errorf(`%s has no service %q, only %s; "warren share %[1]s PORT" adds one`, s.name, name, strings.Join(names, ", "))
}

// shareTarget finds the workspace for NAME, an RDEAgent's name, or an administrator's OWNER.NAME.
func (o *options) shareTarget(cmd *cobra.Command, client *api.Client, name string) (target, error) {
	if strings.Contains(name, ".") && manifest.ResourceName.MatchString(name) {
		return target{workspaceKind, o.team, o.namespace, name}, nil
	} else if err := checkName("name", name); err != nil {
		return target{}, err
	}
	t, err := o.workspaceOr(cmd, client, target{rdeAgentKind, o.team, o.namespace, name})
	if err != nil || t.word == workspaceKind.word {
		return t, err
	}
	if _, err := client.Get(cmd.Context(), t.namespace, name); err != nil {
		return t, err
	}
	return t, fmt.Errorf("%s is a plain RDEAgent, not a workspace; an administrator shares it by setting access or sharedWith in its spec.services", name)
}

func readShares(ctx context.Context, client *api.Client, t target, name string) (*shares, error) {
	resource, err := client.GetResource(ctx, t.path())
	if err != nil {
		return nil, err
	}
	w := propertiesOf[api.Workspace](resource)
	agent, err := client.Get(ctx, t.namespace, api.WorkspaceAgentName(resource.SystemData.CreatedBy, t.name[strings.LastIndex(t.name, ".")+1:]))
	if isNotFound(err) {
		return nil, fmt.Errorf(`%s has no RDEAgent, so nobody can reach it; "warren create %s" makes one`, t, name)
	} else if err != nil {
		return nil, err
	}
	origin, _ := api.OriginOf(agent)
	return &shares{name: name, etag: resource.ETag, wishes: w.Services, agent: agent, origin: origin}, nil
}

// editShares makes an edit, unless that is nil, and shows the result.
func (o *options) editShares(cmd *cobra.Command, r shareRequest, edit shareEdit) error {
	client, err := o.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	t, err := o.shareTarget(cmd, client, r.workspace)
	if err != nil {
		return err
	}
	service := r.service
	if edit != nil {
		if service, err = commitShare(cmd, client, t, r, edit); err != nil {
			return err
		}
	}
	if r.remove {
		say(cmd.OutOrStdout(), "%s/%s removed", r.workspace, service)
		return nil
	}
	s, err := readShares(cmd.Context(), client, t, r.workspace)
	if err != nil {
		return err
	}
	return s.show(cmd, service, client.Server().Hostname())
}

// commitShare starts again whenever another change of the workspace comes between.
func commitShare(cmd *cobra.Command, client *api.Client, t target, r shareRequest, edit shareEdit) (service string, _ error) {
	ctx, pause := cmd.Context(), backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	for began, noticed := time.Now(), false; ; {
		s, err := readShares(ctx, client, t, r.workspace)
		if err != nil {
			return "", err
		}
		service = s.serviceFor(r)
		wish, err := edit(s, service)
		if err != nil {
			return "", err
		}
		// A write that changes nothing would count as a request to start the workspace afresh.
		if want := valueText(cmp.Or(wish, new(api.WorkspaceService))); want == valueText(s.wishes[service]) && want == valueText(s.origin.Services[service]) {
			return service, nil
		}
		w, err := client.SetService(ctx, t.path(), s.etag, service, wish)
		refusal, refused := errors.AsType[*api.Error](err)
		switch {
		case err == nil:
			return service, client.Await(ctx, w, func(step string) { say(cmd.ErrOrStderr(), "%s", step) })
		case refused && len(refusal.Details) > 0:
			return "", errors.New(strings.ReplaceAll(refusal.Message, "properties.services.", r.workspace+"/"))
		case !refused, refusal.Status != http.StatusPreconditionFailed && refusal.Code != "AnotherOperationInProgress", time.Since(began) > sharePatience:
			return "", err
		case !noticed && time.Since(began) > shareNotice:
			noticed = true
			say(cmd.ErrOrStderr(), `Waiting for another change of %s to end; "warren stop" ends it, and all access, at once.`, t)
		}
		if !pause.Wait(ctx) {
			return "", ctx.Err()
		}
	}
}

// show prints one service, or with "" all.
func (s *shares) show(cmd *cobra.Command, only, tcpHost string) error {
	services := s.agent.Spec.EffectiveServices()
	if _, has := serviceNamed(services, only); only != "" && !has && s.wishes[only].Port == 0 {
		return s.noService(only)
	}
	var notes []string
	t := newTable(cmd.OutOrStdout(), "")
	t.row("SERVICE", "PORT", "ACCESS", "SHARED WITH", "ADDRESS")
	for _, service := range services {
		if only != "" && service.Name != only {
			continue
		}
		address := fmt.Sprintf("warren connect %s/%s", s.name, service.Name)
		for _, status := range s.agent.Status.Services {
			if all := addresses(status, tcpHost); status.Name == service.Name && len(all) > 0 {
				// Browsers sign in only over HTTPS, except on localhost, whose certificate they do not know.
				if address = all[len(all)-1]; strings.Contains(all[0], ".localhost") {
					address = all[0]
				}
				service.Access = cmp.Or(service.Access, crds.AccessPublic) // No other TCP service gets a port.
			}
		}
		t.row(service.Name, fmt.Sprintf("%d/%s", service.Port, service.Protocol), cmp.Or(string(service.Access), accessDefault), strings.Join(service.SharedWith, ","), address)
		if only != "" && (service.Access == crds.AccessAuthenticated || service.Access == crds.AccessPublic) {
			notes = append(notes, fmt.Sprintf(`%s is open to %s; "--access owner" limits it to you and those it is shared with.`,
				service.Name, map[bool]string{true: "anyone", false: "every user"}[service.Access == crds.AccessPublic]))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.wishes)) {
		if service, _ := serviceNamed(services, name); (only == "" || name == only) && !grants(service, s.wishes[name]) {
			notes = append(notes, fmt.Sprintf("%s: the template no longer allows all that you asked for, which is %s.", name, valueText(s.wishes[name])))
		}
	}
	err := t.Flush()
	for _, note := range notes {
		say(cmd.ErrOrStderr(), "%s", note)
	}
	return err
}

func grants(service crds.Service, wish api.WorkspaceService) bool {
	leftOut := slices.ContainsFunc(wish.SharedWith, func(user string) bool { return !slices.Contains(service.SharedWith, user) })
	return service.Name != "" && (wish.Port == 0 || wish.Port == service.Port) && (wish.Access == "" || wish.Access == service.Access) &&
		(!leftOut || service.Access != crds.AccessOwner)
}
