package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

func (a *app) describeCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:               "describe [NAME... | service/NAME | gateways]",
		Short:             "Show an RDEAgent's services, agent and conditions, a Kubernetes Service's sleep, or the proxies",
		Example:           "  warren describe studio\n  warren describe service/api -n shop\n  warren describe gateways",
		ValidArgsFunction: a.completeNames,
		RunE: func(_ *cobra.Command, args []string) error {
			// "rdeagent/gateways" and the two words "service NAME" name RDEAgents.
			if len(args) == 1 {
				switch kind, name, ok := strings.Cut(args[0], "/"); {
				case args[0] == "gateways":
					return a.describeGateways()
				case ok && slices.Contains([]string{"service", "services", "svc"}, strings.ToLower(kind)):
					return a.describeKubernetesService(name)
				}
			}
			return a.describeAgents(args, all)
		},
	}
	addAllNamespacesFlag(cmd, &all)
	return cmd
}

func (a *app) describeAgents(args []string, allNamespaces bool) error {
	args, err := a.resolveFullNames(args)
	if err != nil {
		return err
	}
	names, err := resource.ParseAgentNames(args)
	if err != nil {
		return err
	}
	l, err := a.list(resource.RDEAgent, names, allNamespaces)
	if err != nil {
		return err
	}
	if len(l.items) == 0 {
		a.stderr.Linef("%s", l.emptyMessage)
	}
	var agents []*crds.RDEAgent
	for i, r := range l.items {
		if i > 0 {
			fmt.Fprintln(a.stdout)
		}
		agent := resource.AsRDEAgent(r)
		if err := errors.Join(a.describeSummary(agent), a.describeServices(agent), a.describeConditions(agent)); err != nil {
			return err
		}
		agents = append(agents, agent)
	}
	a.suggestAgents(agents...)
	return nil
}

func (a *app) describeSummary(agent *crds.RDEAgent) error {
	t := a.stdout.Table("")
	t.Field("Name", agent.Name)
	t.Field("Namespace", agent.Namespace)
	t.Field("Owner", agent.Spec.Owner)
	t.Field("Identity", agent.WorkloadID())
	t.Field("Label", keyValuePairs(agent.Labels)...)
	annotations := maps.Clone(agent.Annotations)
	delete(annotations, restapi.OriginAnnotation)
	delete(annotations, restapi.PlanAnnotation)
	t.Field("Annotation", keyValuePairs(annotations)...)
	t.Field("Created", agent.CreationTimestamp.Format(time.RFC3339))
	describeSource(t, agent)
	if agent.Spec.TTL != nil {
		t.Field("TTL", agent.Spec.TTL.String())
	}
	t.Field("Phase", output.Phase(agent))
	t.Field("Sleep", sleepSummary(agent))
	if peer := agent.Status.Agent; peer == nil {
		t.Field("Agent", "not connected")
	} else {
		t.Field("Agent", fmt.Sprintf("%s at %s, version %s", peer.Host, peer.Address, peer.Version))
		t.Field("Tunnel", peer.Transport+" to gateway "+peer.Gateway)
	}
	return t.Flush()
}

// describeSource adds what a workload was made from, and what of that has no effect.
func describeSource(t output.Table, agent *crds.RDEAgent) {
	origin, _ := restapi.OriginOf(agent)
	t.Field("Template", origin.Template)
	t.Field("Team", origin.Team)
	if build := agent.Spec.Build; build != nil && build.Dockerfile != "" {
		t.Field("Image", "built from the repository's "+path.Base(build.Dockerfile))
	} else if container := agent.Spec.WorkloadContainer; container != nil {
		t.Field("Image", container.Image)
	}
	if s := agent.Spec.Setup; s != nil {
		t.Field("Repository", s.Repo)
		t.Field("Ref", s.Ref)
		t.Field("Folder", origin.Folder)
		t.Field("Dotfiles", s.Dotfiles)
		t.Field("Secrets", strings.Join(s.Secrets, ", "))
	}
	t.Field("Dev container", origin.File)
	t.Field("Left out", origin.LeftOut...)
	t.Field("Problem", origin.Problem)
}

// sleepSummary says how a workload sleeps, or why it is awake and when it will sleep. It may be empty.
func sleepSummary(agent *crds.RDEAgent) string {
	idle, at := conditionOf(agent, crds.ConditionIdleSleep), agent.Status.SleepsAt
	switch blocked := conditionOf(agent, crds.ConditionSleepBlocked); {
	case blocked.Type != "":
		return blocked.Message
	case agent.Status.Phase == crds.PhaseSleeping:
		return conditionOf(agent, crds.ConditionReady).Message
	case at != nil && time.Until(at.Time) >= time.Second:
		return fmt.Sprintf("%s That is in %s.", idle.Message, duration.HumanDuration(time.Until(at.Time)))
	}
	return idle.Message
}

// conditionOf returns an empty condition if the RDEAgent has none of that type.
func conditionOf(agent *crds.RDEAgent, conditionType string) *metav1.Condition {
	return cmp.Or(meta.FindStatusCondition(agent.Status.Conditions, conditionType), new(metav1.Condition))
}

func keyValuePairs(m map[string]string) (pairs []string) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		pairs = append(pairs, key+"="+m[key])
	}
	return pairs
}

func serviceStatus(agent *crds.RDEAgent, name string) crds.ServiceStatus {
	return find(agent.Status.Services, func(s crds.ServiceStatus) bool { return s.Name == name })
}

func (a *app) describeServices(agent *crds.RDEAgent) error {
	a.stdout.Linef("Services:")
	for _, service := range agent.Spec.EffectiveServices() {
		status := serviceStatus(agent, service.Name)
		a.stdout.Linef("  %s:", service.Name)
		t := a.stdout.Table("    ")
		t.Field("Address", output.Addresses(status, a.tcpHost())...)
		t.Field("Note", output.PrivatePortNote(agent, status))
		t.Field("Protocol", strings.TrimSpace(string(service.Protocol)+" "+service.AppProtocol))
		if service.Port != 0 {
			t.Field("Local port", strconv.Itoa(int(service.Port)))
		}
		t.Field("State", string(status.State))
		if service.Access == "" && status.Port != 0 {
			service.Access = crds.AccessPublic // Only a public service gets a port.
		}
		t.Field("Access", cmp.Or(string(service.Access), "the server's default for "+string(service.Protocol)))
		t.Field("Shared with", strings.Join(service.SharedWith, ", "))
		t.Field("Allowed from", strings.Join(service.AllowFrom, ", "))
		if service.RewriteHost {
			t.Field("Host header", "rewritten to localhost")
		}
		if err := t.Flush(); err != nil {
			return err
		}
	}
	if len(agent.Status.Ports) > 0 {
		a.stdout.Linef("Ports:")
	}
	t := a.stdout.Table("  ")
	for _, p := range agent.Status.Ports {
		t.Field(strconv.Itoa(int(p.Port)), foundPortSummary(p))
	}
	return t.Flush()
}

func (a *app) describeConditions(agent *crds.RDEAgent) error {
	if len(agent.Status.Conditions) == 0 {
		return nil
	}
	a.stdout.Linef("Conditions:")
	t := a.stdout.Table("  ")
	t.Row("TYPE", "STATUS", "REASON", "AGE", "MESSAGE")
	for _, c := range agent.Status.Conditions {
		t.Row(c.Type, string(c.Status), c.Reason, output.Age(c.LastTransitionTime.Time), c.Message)
	}
	return t.Flush()
}

func (a *app) describeGateways() error {
	if err := a.connect(); err != nil {
		return err
	}
	proxies, err := a.client.Proxies(a.ctx)
	if err != nil {
		return err
	}
	t := a.stdout.Table("")
	t.Row("NAME", "KIND", "VERSION", "XDS", "ADDRESS", "CONTROL PLANE", "AGE", "IN SYNC", "LAST NACK")
	for _, p := range proxies {
		inSync, rejected := "no", "none"
		if p.InSync {
			inSync = "yes"
		}
		if !p.Rejection.Time.IsZero() {
			rejected = output.Age(p.Rejection.Time) + " ago"
		}
		t.Row(p.Name, p.Kind, p.Version, p.Protocol, p.Address, p.ControlPlane, output.Age(p.Connected), inSync, rejected)
	}
	err = t.Flush()
	for _, p := range proxies {
		if r := p.Rejection; !r.Time.IsZero() {
			fmt.Fprintln(a.stdout)
			a.stdout.Linef("%s at %s rejected a %s: %s", p.Name, p.Address, r.Type, strings.Join(strings.Fields(r.Reason), " "))
		}
	}
	return err
}

func (a *app) describeKubernetesService(name string) error {
	if err := cmp.Or(resource.CheckName("name", name), a.connect()); err != nil {
		return err
	}
	state, err := a.client.GetService(a.ctx, a.namespace, name)
	if err != nil {
		return err
	}
	t := a.stdout.Table("")
	t.Field("Name", name)
	t.Field("Namespace", a.namespace)
	t.Field("Workload", state.Workload)
	t.Field("Scale-down time", state.IdleTime)
	t.Field("State", state.Phase)
	switch {
	case !state.LastActivity.IsZero():
		t.Field("Last activity", fmt.Sprintf("%s (%s ago)", state.LastActivity.Format(time.RFC3339), output.Age(state.LastActivity)))
		t.Field("Seen by", state.SeenBy)
	case state.Phase != restapi.NotWatched:
		t.Field("Last activity", "none reported")
	case state.Workload == "" && state.BlockedReason == "":
		t.Field("Note", "Annotate it with scale-to-zero/reference and scale-to-zero/scale-down-time to have it sleep.")
	}
	if state.BlockedReason != "" {
		t.Field("Sleep blocked", state.BlockedReason+": "+state.BlockedMessage)
	}
	return t.Flush()
}
