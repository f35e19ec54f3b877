package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
)

// checkTimeout bounds each check.
const checkTimeout = 15 * time.Second

func (o *options) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor [NAME[/SERVICE]]",
		Short: "Check the way to your workloads, and say what to fix",
		Long: `Check DNS, TLS, WebSockets, your login, and the agent and services of one workload or of all yours.
It wakes nothing, and fails if any check does.`,
		Example:           "  warren doctor studio",
		Args:              optionalDestination,
		ValidArgsFunction: o.completeDestinations(""),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var to destination
			if len(args) > 0 {
				if to, err = parseDestination(args[0]); err != nil {
					return err
				}
			}
			d := &doctor{options: o, ctx: cmd.Context(), out: cmd.OutOrStdout()}
			if d.examine(to); d.failed > 0 {
				return fmt.Errorf("%d of %d checks failed", d.failed, d.made)
			}
			return nil
		},
	}
}

// A doctor is one run of the checks.
type doctor struct {
	*options
	ctx    context.Context
	out    io.Writer
	client *api.Client

	made, failed int
}

// check prints what f found, or its error, whose further lines say what to do.
func (d *doctor) check(subject string, f func(context.Context) (string, error)) (ok bool) {
	ctx, cancel := context.WithTimeout(d.ctx, checkTimeout)
	defer cancel()
	d.made++
	found, err := f(ctx)
	mark := "ok"
	if err != nil {
		d.failed++
		mark, found = "FAIL", err.Error()
	}
	for line := range strings.SplitSeq(found, "\n") {
		say(d.out, "%-4s  %-9s  %s", mark, subject, line)
		mark, subject = "", ""
	}
	return err == nil
}

// examine stops at a failure that the later checks would only repeat.
func (d *doctor) examine(to destination) {
	if !d.check("config", d.checkConfig) {
		return
	}
	defer d.client.Close()
	if !d.check("DNS", d.checkDNS) || !d.check("TLS", d.checkTLS) {
		return
	}
	d.check("WebSocket", d.checkWebSocket)
	var workloads []api.Workload
	if !d.check("login", d.checkLogin) || !d.check("workloads", func(ctx context.Context) (found string, err error) {
		workloads, found, err = d.listWorkloads(ctx, to)
		return found, err
	}) {
		return
	}
	d.check("wildcard", func(ctx context.Context) (string, error) { return d.checkWildcard(ctx, workloads) })
	for _, w := range workloads {
		if !w.Mine && to.name == "" {
			continue // Its state is not the user's to fix.
		}
		d.check("agent", func(context.Context) (string, error) { return checkAgent(w) })
		for _, s := range w.Services {
			if s.State != "" && (to.service == "" || to.service == s.Name) && w.Phase != crds.PhaseSleeping {
				d.check("service", func(context.Context) (string, error) { return checkService(w, s) })
			}
		}
	}
}

func (d *doctor) checkConfig(context.Context) (_ string, err error) {
	if d.client, err = d.connect(); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s, with the token from %s", d.client.Server(), d.tokenSource), nil
}

func (d *doctor) checkLogin(ctx context.Context) (string, error) {
	caller, err := d.client.Caller(ctx)
	if err != nil {
		return "", d.explainRefusal(err)
	}
	return fmt.Sprintf("%s, for another %s", caller.User, duration.HumanDuration(time.Until(caller.Expires))), nil
}

func (d *doctor) listWorkloads(ctx context.Context, to destination) ([]api.Workload, string, error) {
	if to.name != "" {
		w, err := d.findWorkload(ctx, d.client, to.name)
		if err == nil && to.service != "" {
			_, err = findPort(w, to.service)
		}
		return []api.Workload{w}, fullName(w), err
	}
	workloads, err := d.client.Workloads(ctx)
	if len(workloads) == 0 {
		return nil, `none yet; "warren create" makes one`, err
	}
	var names []string
	for _, w := range workloads {
		names = append(names, typedName(w))
	}
	return workloads, strings.Join(names, ", "), err
}

func checkAgent(w api.Workload) (string, error) {
	name, remedy := typedName(w), ""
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
		remedy = fmt.Sprintf(`Start warren-agent beside it, with the token from "warren token agent %s -n %s".`, w.RDEAgent, w.Namespace)
	default:
		remedy = fmt.Sprintf(`"warren describe %s -n %s" says more.`, w.RDEAgent, w.Namespace)
	}
	return "", fmt.Errorf("%s is %s. %s\n%s", name, w.Phase, w.Message, remedy)
}

func checkService(w api.Workload, s api.WorkloadService) (string, error) {
	name := typedName(w) + "/" + s.Name
	switch {
	case s.State == crds.ServiceListening:
		return fmt.Sprintf("%s listens on port %d", name, s.Port), nil
	case s.State == crds.ServicePortNotAllowed:
		return "", fmt.Errorf("the agent may not reach %s\nAdd %d to its --allow-ports", name, s.Port)
	case w.Phase == crds.PhaseWaking:
		return name + " is starting", nil
	}
	return "", fmt.Errorf("nothing listens for %s\nStart it in the workload, on localhost:%d", name, s.Port)
}
