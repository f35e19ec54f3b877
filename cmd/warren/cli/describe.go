package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/warren-rde/warren/crds"
)

func (o *options) describeCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:               "describe [NAME... | service/NAME | gateways]",
		Short:             "Show an RDEAgent's services, agent and conditions, a Kubernetes Service's sleep, or the proxies",
		Example:           "  warren describe studio\n  warren describe service/api -n shop\n  warren describe gateways",
		ValidArgsFunction: o.completeNames,
		RunE: func(cmd *cobra.Command, args []string) error {
			if wantsGateways(args) {
				return o.describeGateways(cmd)
			}
			if name, ok := serviceName(args); ok {
				return o.describeKubernetesService(cmd, name)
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
			if len(agents) == 0 {
				o.sayNone(cmd, all)
			}

			out := cmd.OutOrStdout()
			for i, agent := range agents {
				if i > 0 {
					fmt.Fprintln(out)
				}
				err := errors.Join(describeSummary(out, agent), describeServices(out, agent, client.Server().Hostname()), describeConditions(out, agent))
				if err != nil {
					return err
				}
			}
			o.suggestAgents(out, client, slices.DeleteFunc(agents, func(agent *crds.RDEAgent) bool { return !needsAgent(agent) }))
			return nil
		},
	}
	addAllFlag(cmd, &all)
	return cmd
}

// fields prints a "Label: value" row for each value that is not empty.
func (t table) fields(label string, values ...string) {
	for _, value := range values {
		if value != "" {
			t.row(label+":", value)
		}
	}
}

func describeSummary(w io.Writer, agent *crds.RDEAgent) error {
	t := newTable(w, "")
	t.fields("Name", agent.Name)
	t.fields("Namespace", agent.Namespace)
	t.fields("Owner", agent.Spec.Owner)
	t.fields("Identity", agent.WorkloadID())
	t.fields("Label", pairs(agent.Labels)...)
	t.fields("Annotation", pairs(agent.Annotations)...)
	t.fields("Created", agent.CreationTimestamp.Format(time.RFC3339))
	if container := agent.Spec.WorkloadContainer; container != nil {
		t.fields("Image", container.Image)
	}
	if agent.Spec.TTL != nil {
		t.fields("TTL", agent.Spec.TTL.String())
	}
	t.fields("Phase", string(agent.Status.Phase))
	t.fields("Sleep", sleepOutlook(agent))
	if peer := agent.Status.Agent; peer == nil {
		t.fields("Agent", "not connected")
	} else {
		t.fields("Agent", fmt.Sprintf("%s at %s, version %s", peer.Host, peer.Address, peer.Version))
		t.fields("Tunnel", peer.Transport+" to gateway "+peer.Gateway)
	}
	return t.Flush()
}

// sleepOutlook says why a workload is awake and when it will sleep, or "".
func sleepOutlook(agent *crds.RDEAgent) string {
	idle, at := conditionOf(agent, crds.ConditionIdleSleep), agent.Status.SleepsAt
	switch blocked := conditionOf(agent, crds.ConditionSleepBlocked); {
	case blocked.Type != "":
		return blocked.Message
	case at != nil && time.Until(at.Time) >= time.Second:
		return fmt.Sprintf("%s That is in %s.", idle.Message, duration.HumanDuration(time.Until(at.Time)))
	}
	return idle.Message
}

func pairs(m map[string]string) []string {
	var all []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		all = append(all, key+"="+m[key])
	}
	return all
}

func describeServices(w io.Writer, agent *crds.RDEAgent, tcpHost string) error {
	statuses := map[string]crds.ServiceStatus{}
	for _, status := range agent.Status.Services {
		statuses[status.Name] = status
	}
	fmt.Fprintln(w, "Services:")
	for _, service := range agent.Spec.EffectiveServices() {
		status := statuses[service.Name]
		say(w, "  %s:", service.Name)
		t := newTable(w, "    ")
		t.fields("Address", addresses(status, tcpHost)...)
		t.fields("Note", closedPort(agent, status))
		t.fields("Protocol", strings.TrimSpace(string(service.Protocol)+" "+service.AppProtocol))
		t.fields("Local port", strconv.Itoa(int(service.Port)))
		t.fields("State", string(status.State))
		if service.Access == "" && status.Port != 0 {
			service.Access = crds.AccessPublic // No other TCP service gets a port.
		}
		t.fields("Access", cmp.Or(string(service.Access), "the server's default for TCP"))
		t.fields("Shared with", strings.Join(service.SharedWith, ", "))
		t.fields("Allowed from", strings.Join(service.AllowFrom, ", "))
		if service.RewriteHost {
			t.fields("Host header", "rewritten to localhost")
		}
		if err := t.Flush(); err != nil {
			return err
		}
	}
	return nil
}

func describeConditions(w io.Writer, agent *crds.RDEAgent) error {
	if len(agent.Status.Conditions) == 0 {
		return nil
	}
	fmt.Fprintln(w, "Conditions:")
	t := newTable(w, "  ")
	t.row("TYPE", "STATUS", "REASON", "AGE", "MESSAGE")
	for _, c := range agent.Status.Conditions {
		t.row(c.Type, string(c.Status), c.Reason, age(c.LastTransitionTime), c.Message)
	}
	return t.Flush()
}
