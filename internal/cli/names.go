package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/crds"
)

// completionTimeout keeps the tab key from hanging on a server that is away.
const completionTimeout = 2 * time.Second

// isType reports whether a word is one of kubectl's names for the type.
func isType(word string) bool {
	resource, group, _ := strings.Cut(strings.ToLower(word), ".")
	return (resource == "rdeagent" || resource == "rdeagents") &&
		slices.Contains([]string{"", "frp.byai.io", "v1beta1.frp.byai.io"}, group)
}

// parseNames reads "NAME...", "rdeagents NAME..." or "rdeagent/NAME...".
func parseNames(args []string) ([]string, error) {
	if len(args) > 0 && isType(args[0]) {
		args = args[1:]
	}
	var names []string
	for _, arg := range args {
		name, err := parseName(arg)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// parseName reads "NAME" or "rdeagent/NAME".
func parseName(arg string) (string, error) {
	if prefix, name, ok := strings.Cut(arg, "/"); ok {
		if !isType(prefix) {
			return "", fmt.Errorf("%q is not NAME or rdeagent/NAME; a namespace goes in -n", arg)
		}
		arg = name
	}
	return arg, checkName("name", arg)
}

func checkName(what, name string) error {
	if errs := crds.ValidateName(field.NewPath(what), name); len(errs) > 0 {
		return errs[0]
	}
	return nil
}

// reference is how output names an RDEAgent, and a form that parseName reads.
func reference(name string) string { return "rdeagent/" + name }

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

// listQuietly returns nothing on any failure: a shell has nowhere to show it.
func (o *options) listQuietly(cmd *cobra.Command, allNamespaces bool) []*crds.RDEAgent {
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
	agents, _ := client.List(ctx, o.scope(allNamespaces))
	return agents
}

// scope is the namespace to list, where "" means all.
func (o *options) scope(allNamespaces bool) string {
	if allNamespaces {
		return ""
	}
	return o.namespace
}

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err) // Only a misspelt name in this package causes it.
	}
}

func choices(values ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
}
