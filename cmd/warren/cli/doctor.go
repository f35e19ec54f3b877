package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// checkTimeout bounds each check.
const checkTimeout = 15 * time.Second

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor [NAME[/SERVICE]]",
		Short: "Check the connection to your workloads, and say what to fix",
		Long: `Check DNS, TLS, WebSockets, your login, and the agent and services of one workload or of all your workloads.
The command wakes nothing, and fails if any check fails.`,
		Example:           "  warren doctor studio",
		Args:              argumentCount(0, 1, optionalDestination),
		ValidArgsFunction: a.completeDestinations(""),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			var to destination
			if len(args) > 0 {
				if to, err = parseDestination(args[0]); err != nil {
					return err
				}
			}
			d := &doctor{app: a}
			d.runChecks(to)
			if d.failed > 0 {
				return fmt.Errorf("%d of %d checks failed", d.failed, d.total)
			}
			return nil
		},
	}
}

// A doctor is one run of the checks.
type doctor struct {
	*app
	total, failed int
}

// check prints the result of f, or its error. An error's further lines say what to do.
func (d *doctor) check(subject string, f func(context.Context) (string, error)) (ok bool) {
	ctx, cancel := context.WithTimeout(d.ctx, checkTimeout)
	defer cancel()
	d.total++
	found, err := f(ctx)
	mark := "ok"
	if err != nil {
		d.failed++
		mark, found = "FAIL", err.Error()
	}
	for line := range strings.SplitSeq(found, "\n") {
		d.stdout.Linef("%-4s  %-9s  %s", mark, subject, line)
		mark, subject = "", ""
	}
	return err == nil
}

// runChecks stops at a failure that the later checks would only repeat.
func (d *doctor) runChecks(to destination) {
	if !d.check("config", d.checkConfig) || !d.check("DNS", d.checkDNS) || !d.check("TLS", d.checkTLS) {
		return
	}
	d.check("WebSocket", d.checkWebSocket)
	var workloads []restapi.Workload
	checkWorkloads := func(ctx context.Context) (found string, err error) {
		workloads, found, err = d.listWorkloads(ctx, to)
		return found, err
	}
	if !d.check("login", d.checkLogin) || !d.check("workloads", checkWorkloads) {
		return
	}
	d.check("wildcard", func(ctx context.Context) (string, error) { return d.checkWildcard(ctx, workloads) })
	for _, w := range workloads {
		if !w.Mine && to.name == "" {
			continue // The user cannot fix someone else's workload.
		}
		d.check("agent", func(context.Context) (string, error) { return checkAgent(w) })
		for _, s := range w.Services {
			if s.State != "" && (to.service == "" || to.service == s.Name) && w.Phase != crds.PhaseSleeping {
				d.check("service", func(context.Context) (string, error) { return checkService(w, s) })
			}
		}
	}
}

func (d *doctor) checkConfig(context.Context) (string, error) {
	if err := d.connect(); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s, with the token from %s", d.client.Server(), d.TokenSource), nil
}

func (d *doctor) checkLogin(ctx context.Context) (string, error) {
	caller, err := d.client.Caller(ctx)
	if err != nil {
		return "", d.ExplainAuthError(err)
	}
	return fmt.Sprintf("%s, for another %s", caller.User, duration.HumanDuration(time.Until(caller.Expires))), nil
}

func (d *doctor) listWorkloads(ctx context.Context, to destination) ([]restapi.Workload, string, error) {
	if to.name != "" {
		w, err := d.findWorkload(ctx, to.name)
		if err == nil && to.service != "" {
			_, err = findPort(w, to.service)
		}
		return []restapi.Workload{w}, fullName(w), err
	}
	workloads, err := d.client.Workloads(ctx)
	if len(workloads) == 0 {
		return nil, `none yet; "warren create" makes one`, err
	}
	var names []string
	for _, w := range workloads {
		names = append(names, shortName(w))
	}
	return workloads, strings.Join(names, ", "), err
}

func checkAgent(w restapi.Workload) (string, error) {
	name, remedy := shortName(w), ""
	switch {
	case w.Phase == crds.PhaseReady:
		return name + " is connected", nil
	case w.Phase == crds.PhaseSleeping:
		return name + " is asleep, and the next connection wakes it", nil
	case w.Phase == crds.PhaseWaking:
		return strings.TrimSpace(name + " is waking. " + w.Message), nil
	case w.Message == "":
		remedy = "Ask its owner, " + w.Owner + "."
	case w.Phase == crds.PhaseSuspended:
		remedy = fmt.Sprintf(`Run "warren start %s -n %s".`, w.RDEAgent, w.Namespace)
	case !w.Pod && w.Phase != crds.PhaseFailed:
		remedy = fmt.Sprintf(`Start its agent, with the command that "warren token agent %s -n %s --command" prints.`, w.RDEAgent, w.Namespace)
	default:
		remedy = fmt.Sprintf(`"warren describe %s -n %s" says more.`, w.RDEAgent, w.Namespace)
	}
	return "", fmt.Errorf("%s is %s. %s\n%s", name, w.Phase, w.Message, remedy)
}

func checkService(w restapi.Workload, s restapi.WorkloadService) (string, error) {
	name := shortName(w) + "/" + s.Name
	switch {
	case s.Protocol == crds.ProtocolSSH && s.State == crds.ServiceListening:
		return name + " is ready", nil
	case s.Protocol == crds.ProtocolSSH && !w.Pod:
		return name + " is off, because its agent runs without --ssh", nil
	case s.Protocol == crds.ProtocolSSH && w.Phase != crds.PhaseWaking:
		return "", fmt.Errorf("%s does not answer\n\"warren logs %s\" may say why", name, shortName(w))
	case s.Protocol == crds.ProtocolUDP && s.State == crds.ServiceListening:
		return fmt.Sprintf("%s listens on UDP port %d", name, s.Port), nil
	case s.Protocol == crds.ProtocolUDP && s.State == crds.ServiceNotListening:
		return "", fmt.Errorf("nothing listens for %s\nStart it in the workload, on UDP port %d of localhost", name, s.Port)
	case s.State == crds.ServiceListening:
		return fmt.Sprintf("%s listens on port %d", name, s.Port), nil
	case s.State == crds.ServiceAgentTooOld:
		return "", fmt.Errorf("the agent is too old to serve %s, which is UDP\nUpgrade warren-agent, or restart the workload if Warren runs it", name)
	case s.State == crds.ServicePortNotAllowed:
		return "", fmt.Errorf("the agent may not reach %s\nAdd %d to its --allow-ports", name, s.Port)
	case w.Phase == crds.PhaseWaking:
		return name + " is starting", nil
	}
	return "", fmt.Errorf("nothing listens for %s\nStart it in the workload, on localhost:%d", name, s.Port)
}
