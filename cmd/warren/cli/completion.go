package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// completionTimeout keeps the tab key from hanging on a server that does not answer.
const completionTimeout = 2 * time.Second

// complete offers those of the candidates that start with prefix. It offers nothing
// on a failure, because a shell has nowhere to show an error.
func (a *app) complete(cmd *cobra.Command, prefix string, candidates func(context.Context) []string) ([]string, cobra.ShellCompDirective) {
	var offers []string
	// Cobra runs no hooks for the command that is being completed.
	if a.setUp(cmd) == nil && a.connect() == nil {
		defer a.disconnect()
		ctx, cancel := context.WithTimeout(a.ctx, completionTimeout)
		defer cancel()
		for _, candidate := range candidates(ctx) {
			if strings.HasPrefix(candidate, prefix) {
				offers = append(offers, output.Escape(candidate))
			}
		}
	}
	return slices.Compact(offers), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeNames(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	var kind string
	if word, _, ok := strings.Cut(prefix, "/"); ok && resource.KindNamed(word) == resource.RDEAgent {
		kind = word + "/"
	}
	return a.complete(cmd, prefix, func(ctx context.Context) (names []string) {
		agents, _ := a.client.ListResources(ctx, restapi.RDEAgentPath(a.namespace, ""))
		for _, agent := range agents {
			if !slices.Contains(args, kind+agent.Name) {
				names = append(names, kind+agent.Name)
			}
		}
		return names
	})
}

func (a *app) completeOneName(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeNames(cmd, args, prefix)
}

func (a *app) completeNamespaces(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return a.complete(cmd, prefix, func(ctx context.Context) (namespaces []string) {
		agents, _ := a.client.ListResources(ctx, restapi.RDEAgentPath("", ""))
		for _, agent := range agents {
			namespaces = append(namespaces, resource.Namespace(agent))
		}
		return namespaces
	})
}

// completeDestinations offers the services that have a protocol, or with "" the workloads.
func (a *app) completeDestinations(protocols ...crds.Protocol) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.complete(cmd, prefix, func(ctx context.Context) (names []string) {
			workloads, _ := a.client.Workloads(ctx)
			for _, w := range workloads {
				if slices.Contains(protocols, "") {
					names = append(names, shortName(w))
				}
				for _, s := range w.Services {
					if slices.ContainsFunc(protocols, func(protocol crds.Protocol) bool { return speaks(s, protocol) }) {
						names = append(names, shortName(w)+"/"+s.Name)
					}
				}
			}
			return names
		})
	}
}

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err) // Only a misspelt name in this package can cause this.
	}
}

func choices(values ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
}
