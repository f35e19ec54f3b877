package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// A destination is an argument of the form [OWNER.]NAME[/SERVICE].
type destination struct{ name, service string }

const optionalDestination = "at most one argument, NAME or NAME/SERVICE"

func parseDestination(arg string) (destination, error) {
	name, service, hasService := strings.Cut(arg, "/")
	err := resource.CheckName("name", name)
	if owner, short, ok := strings.Cut(name, "."); ok {
		err = cmp.Or(resource.CheckName("owner", owner), resource.CheckName("name", short))
	}
	if hasService && err == nil {
		err = resource.CheckName("service", service)
	}
	return destination{name, service}, err
}

// lookUpDestination connects, and returns the workload and the service, if any, that an argument names.
func (a *app) lookUpDestination(arg string) (w restapi.Workload, service string, err error) {
	to, err := parseDestination(arg)
	if err := cmp.Or(err, a.connect()); err != nil {
		return w, "", err
	}
	w, err = a.findWorkload(a.ctx, to.name)
	return w, to.service, err
}

// resolveFullNames returns the arguments of a command for RDEAgents, with the RDEAgent's name in place of
// each OWNER.NAME. It leaves those that follow another kind, such as "workspace", as they are.
func (a *app) resolveFullNames(args []string) ([]string, error) {
	if len(args) > 0 && cmp.Or(resource.KindNamed(args[0]), resource.RDEAgent) != resource.RDEAgent {
		return args, nil
	}
	args = slices.Clone(args)
	for i, arg := range args {
		if to, err := parseDestination(arg); err != nil || to.service != "" || !strings.Contains(arg, ".") {
			continue
		}
		w, _, err := a.lookUpDestination(arg)
		if err != nil {
			return nil, err
		}
		me, err := a.client.Caller(a.ctx)
		switch {
		case err != nil:
			return nil, err
		case !w.Mine && !me.Admin:
			return nil, fmt.Errorf("%s belongs to %s, and only its owner or an administrator can do that", arg, w.Owner)
		case w.Namespace != a.namespace:
			return nil, fmt.Errorf("%s is in the namespace %s; add -n %[2]s", arg, w.Namespace)
		}
		args[i] = w.RDEAgent
	}
	return args, nil
}

// fullName returns the name by which anyone can refer to a workload.
func fullName(w restapi.Workload) string { return w.OwnerSlug + "." + w.Name }

// shortName leaves out the owner if the workload is the caller's.
func shortName(w restapi.Workload) string {
	if w.Mine {
		return w.Name
	}
	return fullName(w)
}

// findWorkload never matches a bare name with one that another user chose. Otherwise
// anyone could share a "studio", and receive what was meant for someone else's.
func (a *app) findWorkload(ctx context.Context, name string) (restapi.Workload, error) {
	found, err := a.client.WorkloadsNamed(ctx, name)
	if err != nil {
		return restapi.Workload{}, err
	}
	hasName := func(w restapi.Workload) bool { return shortName(w) == name || fullName(w) == name }
	for _, matches := range []func(restapi.Workload) bool{
		// If two workloads conflict over an identity, the one that lost it is Failed.
		func(w restapi.Workload) bool { return hasName(w) && w.Phase != crds.PhaseFailed },
		hasName,
		func(w restapi.Workload) bool { return w.RDEAgent == name && w.Namespace == a.namespace },
	} {
		if i := slices.IndexFunc(found, matches); i >= 0 {
			return found[i], nil
		}
	}
	if len(found) > 0 {
		return restapi.Workload{}, fmt.Errorf("you have no workload named %s; someone else's is OWNER.NAME, such as %s", name, fullName(found[0]))
	}
	return restapi.Workload{}, fmt.Errorf("you have no workload named %s, and none of that name is shared with you\n\"warren doctor\" lists those that you can reach", name)
}

// speaks reports whether a service can be used as one of a protocol. To a client, SSH is TCP.
func speaks(s restapi.WorkloadService, protocol crds.Protocol) bool {
	return s.Protocol == protocol || s.Protocol == crds.ProtocolSSH && protocol == crds.ProtocolTCP
}

// findService returns the service of w that has the name and the protocol.
func findService(w restapi.Workload, name string, protocol crds.Protocol) (restapi.WorkloadService, error) {
	var others []string
	for _, s := range w.Services {
		if s.Name == name && speaks(s, protocol) {
			return s, nil
		}
		others = append(others, fmt.Sprintf("%s (%s)", s.Name, s.Protocol))
	}
	return restapi.WorkloadService{}, fmt.Errorf("%s has no %s service named %s that you may reach; it has %s", shortName(w), protocol, name, cmp.Or(strings.Join(others, ", "), "none"))
}

// find returns the first item that matches, or the zero value.
func find[T any](items []T, matches func(T) bool) (item T) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i]
	}
	return item
}
