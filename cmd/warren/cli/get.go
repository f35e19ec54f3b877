package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/internal/restapi"
)

func (a *app) getCommand() *cobra.Command {
	formats := []string{"json", "yaml", "wide", "name"}
	var format string
	var all bool
	cmd := &cobra.Command{
		Use:   "get [KIND] [NAME...]",
		Short: "List RDEAgents and their addresses",
		Long:  "List RDEAgents and their addresses. With a KIND, list workspaces, templates, teams or providers.",
		Example: `  warren get
  warren get templates
  warren get -A -o wide
  warren get studio -o yaml`,
		ValidArgsFunction: a.completeNames,
		RunE: func(_ *cobra.Command, args []string) error {
			if format != "" && !slices.Contains(formats, format) {
				return a.usagef("-o must be one of %s, not %q", strings.Join(formats, ", "), format)
			}
			args, err := a.resolveFullNames(args)
			if err != nil {
				return err
			}
			kind, names, err := resource.ParseArgs(args)
			if err != nil {
				return err
			}
			l, err := a.list(kind, names, all)
			switch {
			case err != nil:
				return err
			case format == "json" || format == "yaml":
				return a.printManifests(l, len(names) == 1, format)
			case format == "name":
				for _, r := range l.items {
					a.stdout.Linef("%s", a.target(kind, r.Name))
				}
				return nil
			case len(l.items) == 0:
				a.stderr.Linef("%s", l.emptyMessage)
				return nil
			}
			return a.printTable(l, format == "wide")
		},
	}
	cmd.Flags().StringVarP(&format, "output", "o", "", "print in this `format`: "+strings.Join(formats, ", "))
	completeFlag(cmd, "output", choices(formats...))
	addAllNamespacesFlag(cmd, &all)
	return cmd
}

func addAllNamespacesFlag(cmd *cobra.Command, all *bool) {
	cmd.Flags().BoolVarP(all, "all-namespaces", "A", false, "look in every namespace")
}

// A listing is what get or describe found.
type listing struct {
	kind          *resource.Kind
	items         []restapi.Resource
	allNamespaces bool
	emptyMessage  string
}

// list connects, and fetches the named resources of a kind, or with no names all of them.
func (a *app) list(kind *resource.Kind, names []string, allNamespaces bool) (l listing, err error) {
	if err := a.connect(); err != nil {
		return l, err
	}
	l = listing{kind: kind, allNamespaces: allNamespaces, emptyMessage: fmt.Sprintf("No %ss found.", kind.Word)}
	if kind == resource.RDEAgent {
		const addOne = `Add one with "warren create NAME --repo URL", "warren expose PORT" or "warren apply -f FILE".`
		// A name or an explicit -n overrides WARREN_ALL_NAMESPACES.
		l.allNamespaces = allNamespaces && (a.Explicit["all-namespaces"] || len(names) == 0 && !a.Explicit["namespace"])
		switch {
		case l.allNamespaces && len(names) > 0:
			return l, a.usagef("a name is looked up in one namespace: use -n in place of -A")
		case l.allNamespaces:
			l.emptyMessage = "No RDEAgents found. " + addOne
		default:
			l.emptyMessage = fmt.Sprintf("No RDEAgents found in namespace %s; -A looks in all. %s", a.namespace, addOne)
		}
	}
	scope := a.target(kind, "")
	if l.allNamespaces && len(names) == 0 {
		scope.Namespace = ""
	}
	l.items, err = a.resources.Get(a.ctx, scope, names)
	// RDEAgents are printed in the order of their arguments, or in the server's.
	if kind != resource.RDEAgent {
		slices.SortStableFunc(l.items, func(x, y restapi.Resource) int { return strings.Compare(x.ID, y.ID) })
	}
	return l, err
}

func (a *app) printTable(l listing, wide bool) error {
	header := append([]string{"NAMESPACE", "NAME"}, l.kind.Columns...)
	t := a.stdout.Table("")
	addRow := func(cells []string) {
		var shown []string
		for i, column := range header {
			hidden := column == "NAMESPACE" && (!l.allNamespaces || !l.kind.Namespaced()) || !wide && slices.Contains(l.kind.WideColumns, column)
			if !hidden {
				shown = append(shown, cells[i])
			}
		}
		t.Row(shown...)
	}
	addRow(header)
	for _, r := range l.items {
		addRow(append([]string{resource.Namespace(r), r.Name}, l.kind.Cells(r, a.tcpHost())...))
	}
	return t.Flush()
}

// printManifests prints one object, or a List, in a form that apply accepts.
func (a *app) printManifests(l listing, single bool, format string) error {
	items := []any{}
	for _, r := range l.items {
		items = append(items, l.kind.Manifest(r, a.team))
	}
	if single {
		return a.stdout.Encode(items[0], format)
	}
	return a.stdout.Encode(map[string]any{"apiVersion": "v1", "kind": "List", "items": items}, format)
}
