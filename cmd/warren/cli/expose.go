package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/agent"
	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	exposeTemplate = "expose"
	// departureTimeout is how long the status may still show an agent that has just ended.
	departureTimeout = 3 * time.Second
)

// An exposure is the command line of expose.
type exposure struct {
	name          string
	ports         []int32
	tcp, udp, ssh bool
}

func (a *app) exposeCommand() *cobra.Command {
	var e exposure
	cmd := &cobra.Command{
		Use:   "expose [PORT]... [--name NAME] [--tcp | --udp] [--ssh]",
		Short: "Give ports of this machine private links, until interrupted",
		Long: `Give ports of this machine links that only you can open, until interrupted.

The command makes a workspace for this machine, or uses the one that it made before, and runs
its agent. The agent reaches only the ports that you list. "warren share" lets others in, and
a port keeps its shares for as long as you list it each time.`,
		Example: "  warren expose 3000\n  warren expose 5432 --tcp --name db\n  warren expose 8888 --ssh",
		RunE: func(cmd *cobra.Command, args []string) error {
			e.ssh = e.ssh && a.Explicit["ssh"] // WARREN_SSH may be left from an agent, and must not open a shell.
			if err := e.parse(args); err != nil {
				return usageError(cmd, err)
			}
			if err := cmp.Or(resource.CheckName("name", e.name), a.connect()); err != nil {
				return err
			}
			return a.expose(e)
		},
	}
	cmd.Flags().StringVar(&e.name, "name", "", "give the workspace this `name` (default: this machine's)")
	cmd.Flags().BoolVar(&e.tcp, "tcp", false, `treat the ports as plain TCP, for "warren forward", instead of HTTP`)
	cmd.Flags().BoolVar(&e.udp, "udp", false, `treat the ports as UDP, for "warren forward", instead of HTTP`)
	cmd.MarkFlagsMutuallyExclusive("tcp", "udp")
	cmd.Flags().BoolVar(&e.ssh, "ssh", false, `also serve "warren ssh", which gives you and the server's administrators a shell as this user`)
	return cmd
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// nameOfHost turns a host name such as Alices_MacBook.local into a workspace's.
func nameOfHost(host string) string {
	host, _, _ = strings.Cut(strings.ToLower(host), ".")
	host = notInName.ReplaceAllString(host, "-")
	return cmp.Or(strings.Trim(host[:min(len(host), 30)], "-"), "machine")
}

func (e *exposure) parse(args []string) error {
	if len(args) == 0 && !e.ssh {
		return errors.New("give a port, or --ssh")
	}
	for _, arg := range args {
		port, err := strconv.ParseUint(arg, 10, 16)
		if err != nil || port == 0 {
			return fmt.Errorf("%q is not a port from 1 to 65535", arg)
		}
		e.ports = append(e.ports, int32(port))
	}
	host, _ := os.Hostname() // Without one there is still a name.
	e.name = cmp.Or(e.name, nameOfHost(host))
	return nil
}

// services returns the workspace's settings for the listed ports. They keep their earlier names and shares.
func (e exposure) services(before map[string]restapi.WorkspaceService) map[string]restapi.WorkspaceService {
	protocol, nameOf := crds.ProtocolHTTP, crds.PortServiceName
	if e.tcp {
		protocol = crds.ProtocolTCP
	} else if e.udp {
		protocol, nameOf = crds.ProtocolUDP, udpServiceName
	}
	services, kept := map[string]restapi.WorkspaceService{}, map[int32]bool{}
	for name, s := range before {
		if s.Port == 0 && e.ssh || slices.Contains(e.ports, s.Port) && cmp.Or(s.Protocol, crds.ProtocolHTTP) == protocol {
			services[name], kept[s.Port] = s, true
		}
	}
	for _, port := range e.ports {
		if !kept[port] {
			services[nameOf(port)] = restapi.WorkspaceService{Port: port, Protocol: protocol}
		}
	}
	return services
}

// allowedPorts returns the agent's --allow-ports.
func (e exposure) allowedPorts() string {
	var ports []string
	for _, port := range e.ports {
		ports = append(ports, fmt.Sprint(port))
	}
	return cmp.Or(strings.Join(ports, ","), "none")
}

func (a *app) expose(e exposure) error {
	t := a.target(resource.Workspace, e.name)
	if err := a.writeExposure(t, e); err != nil {
		return err
	}
	token, err := a.client.CreateAgentToken(a.ctx, t.Namespace, e.name)
	// The tokens of earlier runs were never stored, so nothing is lost with them.
	if resource.APIError(err).Code == "TooManyTokens" && a.client.RevokeAgentTokens(a.ctx, t.Namespace, e.name) == nil {
		token, err = a.client.CreateAgentToken(a.ctx, t.Namespace, e.name)
	}
	if err != nil {
		return err
	}
	tunnelEnd, err := agent.New(agent.Config{
		Server: a.client.Server().JoinPath("ws").String(), Token: token, CA: []byte(a.CA), AllowPorts: e.allowedPorts(), SSH: e.ssh,
		Logger: slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return err
	}

	interrupted, stop := signal.NotifyContext(a.ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	var group *errgroup.Group
	group, a.ctx = errgroup.WithContext(interrupted)
	group.Go(func() error { return tunnelEnd.Run(a.ctx) })
	group.Go(func() error { return a.printExposure(t, e) })
	if err := group.Wait(); interrupted.Err() == nil {
		return err
	}
	return nil
}

// writeExposure makes or changes the workspace, unless an agent is serving it.
func (a *app) writeExposure(t resource.Target, e exposure) error {
	old, err := a.client.GetResource(a.ctx, t.Path())
	before := resource.Properties[restapi.Workspace](old)
	switch {
	case resource.IsNotFound(err):
	case err != nil:
		return err
	case before.Template != exposeTemplate:
		return fmt.Errorf("%s exists, and is of the template %s; choose another --name", t, before.Template)
	default:
		if err := a.checkUnserved(t); err != nil {
			return err
		}
	}
	body := map[string]any{"properties": restapi.Workspace{Template: exposeTemplate, Services: e.services(before.Services)}}
	_, err = a.resources.Write(a.ctx, http.MethodPut, t, body, restapi.WriteOptions{})
	return err
}

func (a *app) checkUnserved(t resource.Target) error {
	for deadline := time.Now().Add(departureTimeout); ; backoff.Sleep(a.ctx, 100*time.Millisecond) {
		switch current, err := a.client.Get(a.ctx, t.Namespace, t.Name); {
		case resource.IsNotFound(err):
			return nil
		case err != nil:
			return err
		case current.Spec.Suspended:
			return fmt.Errorf(`%s is stopped; run "warren start %s" first`, t, t.Name)
		case current.Status.Agent == nil:
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("%s is being served from %s; end that command and list all ports in one, or choose another --name", t, current.Status.Agent.Host)
		}
	}
}

// printExposure prints the links once they work. Until then the agent logs why it cannot connect.
func (a *app) printExposure(t resource.Target, e exposure) error {
	retry := backoff.Backoff{Min: 20 * time.Millisecond, Max: time.Second}
	s, err := a.readSharing(t, e.name)
	for err == nil && s.agent.Status.Phase != crds.PhaseReady {
		retry.Wait(a.ctx)
		s, err = a.readSharing(t, e.name)
	}
	if err != nil {
		return err
	}
	s.agent.Spec.Services = slices.DeleteFunc(s.agent.Spec.Services, func(service crds.Service) bool { return service.Protocol == crds.ProtocolSSH && !e.ssh })
	if err := a.printSharing(s, ""); err != nil {
		return err
	}
	for _, service := range s.agent.Spec.Services {
		if serviceStatus(s.agent, service.Name).State == crds.ServiceNotListening && service.Port != 0 {
			a.stderr.Linef("Nothing listens on port %d yet. Its address works as soon as something does.", service.Port)
		}
	}
	a.stderr.Linef(`Press Ctrl-C to stop. "warren share %s/SERVICE --with USER" lets somebody else in.`, e.name)
	return nil
}
