package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
)

func (o *options) getCommand() *cobra.Command {
	formats := []string{"json", "yaml", "wide", "name"}
	var output string
	var all bool
	cmd := &cobra.Command{
		Use:   "get [KIND] [NAME...]",
		Short: "List RDEAgents and their addresses",
		Long:  "List RDEAgents and their addresses, or those of a KIND: workspaces, templates, teams or providers.",
		Example: `  warren get
  warren get templates
  warren get -A -o wide
  warren get studio -o yaml`,
		ValidArgsFunction: o.completeNames,
		RunE: func(cmd *cobra.Command, args []string) error {
			if output != "" && !slices.Contains(formats, output) {
				return usageError(cmd, fmt.Errorf("-o must be one of %s, not %q", strings.Join(formats, ", "), output))
			}
			if targets, err := o.parseTargets(args); err != nil {
				return err
			} else if targets != nil {
				return o.getResources(cmd, targets, output, all)
			}
			names, err := parseNames(args)
			if err != nil {
				return err
			}
			all = o.wantsAll(all, names)
			client, err := o.connect()
			if err != nil {
				return err
			}
			defer client.Close()
			agents, err := o.fetch(cmd, client, names, all)
			if err != nil {
				return err
			}

			out := cmd.OutOrStdout()
			switch {
			case output == "json" || output == "yaml":
				return printManifest(out, agents, len(names) == 1, output)
			case output == "name":
				for _, agent := range agents {
					say(out, "%s", reference(agent.Name))
				}
				return nil
			case len(agents) == 0:
				o.sayNone(cmd, all)
				return nil
			}
			return printTable(out, agents, client.Server().Hostname(), all, output == "wide")
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "output `format`: "+strings.Join(formats, ", "))
	completeFlag(cmd, "output", choices(formats...))
	addAllFlag(cmd, &all)
	return cmd
}

func addAllFlag(cmd *cobra.Command, all *bool) {
	cmd.Flags().BoolVarP(all, "all-namespaces", "A", false, "look in every namespace")
}

// wantsAll lets a name or a typed -n beat WARREN_ALL_NAMESPACES.
func (o *options) wantsAll(all bool, names []string) bool {
	return all && (o.typed["all-namespaces"] || (len(names) == 0 && !o.typed["namespace"]))
}

// fetch returns the named RDEAgents, or without names all of them.
func (o *options) fetch(cmd *cobra.Command, client *api.Client, names []string, allNamespaces bool) ([]*crds.RDEAgent, error) {
	if len(names) == 0 {
		return client.List(cmd.Context(), o.scope(allNamespaces))
	}
	if allNamespaces {
		return nil, usageError(cmd, errors.New("a name is looked up in one namespace: use -n in place of -A"))
	}
	var agents []*crds.RDEAgent
	for _, name := range names {
		agent, err := client.Get(cmd.Context(), o.namespace, name)
		if err != nil {
			return nil, err
		}
		agents = append(agents, agent)
	}
	return agents, nil
}

func (o *options) sayNone(cmd *cobra.Command, allNamespaces bool) {
	if allNamespaces {
		say(cmd.ErrOrStderr(), `No RDEAgents found. Add one with "warren apply -f FILE".`)
	} else {
		say(cmd.ErrOrStderr(), `No RDEAgents found in namespace %s. Look in all with -A, or add one with "warren apply -f FILE".`, o.namespace)
	}
}

func printTable(w io.Writer, agents []*crds.RDEAgent, tcpHost string, withNamespace, wide bool) error {
	t := newTable(w, "")
	row := func(namespace string, basics, details []string, addresses string) {
		if withNamespace {
			basics = append([]string{namespace}, basics...)
		}
		if wide {
			basics = append(basics, details...)
		}
		t.row(append(basics, addresses)...)
	}

	row("NAMESPACE", []string{"NAME", "OWNER", "PHASE", "AGE"}, []string{"HOST", "VERSION", "TRANSPORT", "GATEWAY"}, "ADDRESSES")
	for _, agent := range agents {
		var services []string
		for _, service := range agent.Status.Services {
			services = append(services, service.Name+"="+cmp.Or(append(addresses(service, tcpHost), "-")...))
		}
		peer := cmp.Or(agent.Status.Agent, new(crds.AgentStatus))
		row(agent.Namespace,
			[]string{agent.Name, agent.Spec.Owner, string(agent.Status.Phase), age(agent.CreationTimestamp)},
			[]string{peer.Host, peer.Version, peer.Transport, peer.Gateway},
			strings.Join(services, " "))
	}
	return t.Flush()
}

// printManifest prints one object, or a List, in a form that apply takes back.
func printManifest[T any](w io.Writer, objects []T, single bool, format string) error {
	var value any = map[string]any{"apiVersion": "v1", "kind": "List", "items": append([]T{}, objects...)}
	if single {
		value = objects[0]
	}
	data, err := encode(value, format)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

// encode returns JSON or YAML that is safe for a terminal.
func encode(value any, format string) ([]byte, error) {
	var plain strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	// The encoder escapes the ASCII controls, but terminals also act on DEL and C1.
	var data []byte
	for _, r := range plain.String() {
		if r > '~' && r <= 0xffff && !unicode.IsPrint(r) {
			data = fmt.Appendf(data, `\u%04x`, r)
		} else {
			data = append(data, string(r)...)
		}
	}
	if format == "yaml" {
		return yaml.JSONToYAML(data)
	}
	return data, nil
}
