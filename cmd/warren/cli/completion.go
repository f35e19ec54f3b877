package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
)

// completionTimeout keeps the tab key from hanging on a server that is away.
const completionTimeout = 2 * time.Second

func (o *options) completeNames(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var prefix string
	if kind, _, ok := strings.Cut(typed, "/"); ok && isType(kind) {
		prefix = kind + "/"
	}
	var names []string
	for _, agent := range o.listQuietly(cmd, false) {
		if name := prefix + printable(agent.Name); strings.HasPrefix(name, typed) && !slices.Contains(args, name) {
			names = append(names, name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (o *options) completeOneName(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return o.completeNames(cmd, args, typed)
}

func (o *options) completeNamespaces(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var namespaces []string
	for _, agent := range o.listQuietly(cmd, true) {
		if strings.HasPrefix(agent.Namespace, typed) {
			namespaces = append(namespaces, printable(agent.Namespace))
		}
	}
	return slices.Compact(namespaces), cobra.ShellCompDirectiveNoFileComp
}

// completeDestinations offers workloads, or with a protocol their services of that kind.
func (o *options) completeDestinations(protocol crds.Protocol) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		list := func(ctx context.Context, client *api.Client) ([]api.Workload, error) { return client.Workloads(ctx) }
		for _, w := range askQuietly(o, cmd, list) {
			if protocol == "" {
				names = append(names, printable(typedName(w)))
			}
			for _, s := range w.Services {
				if s.Protocol == protocol {
					names = append(names, printable(typedName(w)+"/"+s.Name))
				}
			}
		}
		return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) }), cobra.ShellCompDirectiveNoFileComp
	}
}

func (o *options) listQuietly(cmd *cobra.Command, allNamespaces bool) []*crds.RDEAgent {
	return askQuietly(o, cmd, func(ctx context.Context, client *api.Client) ([]*crds.RDEAgent, error) {
		return client.List(ctx, o.scope(allNamespaces))
	})
}

// askQuietly returns nothing on any failure: a shell has nowhere to show it.
func askQuietly[T any](o *options, cmd *cobra.Command, list func(context.Context, *api.Client) ([]T, error)) []T {
	// Cobra runs no hooks for the command that is being completed.
	if o.complete(cmd) != nil {
		return nil
	}
	client, err := o.connect()
	if err != nil {
		return nil
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	found, _ := list(ctx, client)
	return found
}

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err) // Only a misspelt name in this package causes it.
	}
}

func choices(values ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
}
