package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
)

// A destination is [OWNER.]NAME[/SERVICE].
type destination struct{ name, service string }

func parseDestination(arg string) (destination, error) {
	name, service, hasService := strings.Cut(arg, "/")
	err := checkName("name", name)
	if owner, short, ok := strings.Cut(name, "."); ok {
		err = cmp.Or(checkName("owner", owner), checkName("name", short))
	}
	if hasService && err == nil {
		err = checkName("service", service)
	}
	return destination{name, service}, err
}

// optionalDestination is the Args of a command that takes one or none.
func optionalDestination(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return usageError(cmd, errors.New("give at most one argument, NAME or NAME/SERVICE"))
	}
	return nil
}

// fullName is how anyone names a workload.
func fullName(w api.Workload) string { return w.OwnerSlug + "." + w.Name }

// typedName is how the caller does.
func typedName(w api.Workload) string {
	if w.Mine {
		return w.Name
	}
	return fullName(w)
}

var errNoWorkload = errors.New("you have no workload")

// findWorkload never takes a bare name for one that another user chose, or anyone
// could share a "studio" and be sent what was meant for another.
func (o *options) findWorkload(ctx context.Context, client *api.Client, name string) (api.Workload, error) {
	found, err := client.WorkloadsNamed(ctx, name)
	if err != nil {
		return api.Workload{}, err
	}
	for _, fits := range []func(api.Workload) bool{
		// Of two that conflict over an identity, the one that has lost it has Failed.
		func(w api.Workload) bool {
			return w.Phase != crds.PhaseFailed && (typedName(w) == name || fullName(w) == name)
		},
		func(w api.Workload) bool { return typedName(w) == name || fullName(w) == name },
		func(w api.Workload) bool { return w.RDEAgent == name && w.Namespace == o.namespace },
	} {
		if i := slices.IndexFunc(found, fits); i >= 0 {
			return found[i], nil
		}
	}
	if len(found) > 0 {
		return api.Workload{}, fmt.Errorf("%w named %s; someone else's is OWNER.NAME, such as %s", errNoWorkload, name, fullName(found[0]))
	}
	return api.Workload{}, fmt.Errorf("%w named %s, and none of that name is shared with you\n\"warren doctor\" lists those that you can reach", errNoWorkload, name)
}

// findService returns a service of w, which must have the protocol.
func findService(w api.Workload, name string, protocol crds.Protocol) (api.WorkloadService, error) {
	var others []string
	for _, s := range w.Services {
		if s.Name == name && s.Protocol == protocol {
			return s, nil
		}
		others = append(others, fmt.Sprintf("%s (%s)", s.Name, s.Protocol))
	}
	return api.WorkloadService{}, fmt.Errorf("%s has no %s service named %s that you may reach; it has %s", typedName(w), protocol, name, cmp.Or(strings.Join(others, ", "), "none"))
}
