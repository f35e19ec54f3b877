package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/netip"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/internal/admin"
	"github.com/warren-rde/warren/internal/fdstore"
	"github.com/warren-rde/warren/internal/logging"
)

// process is what every command has: a log, metrics and the admin port.
type process struct {
	logs      logging.Flags
	adminBind netip.Addr
	adminPort uint16
	profiles  bool
	// secrets are loaded before the command runs.
	secrets []*secretFlag

	log, audit *slog.Logger
	// accessLog is nil unless a gateway keeps one.
	accessLog *logging.Writer
	metrics   *prometheus.Registry
	// dump is set by the commands that have xDS resources.
	dump func(io.Writer) error
}

func (p *process) register(flags *pflag.FlagSet) {
	p.logs.Register(flags)
	ipVar(flags, &p.adminBind, "admin-bind", loopback, "open the admin port, which has no login, on this address")
	flags.Uint16Var(&p.adminPort, "admin-port", 9901, "serve /healthz, /readyz and /metrics on this `port`; 0 turns it off")
	flags.BoolVar(&p.profiles, "pprof", false, "also serve Go profiles on the admin port, under /debug/pprof/")
}

func (p *process) registerSecret(flags *pflag.FlagSet, target *string, name, usage string) {
	p.secrets = append(p.secrets, secretVar(flags, target, name, usage))
}

func (p *process) registerJoinToken(flags *pflag.FlagSet, target *string) {
	p.registerSecret(flags, target, "join-token", "authenticate gateways and control planes with this shared `secret` of 32 or more random characters")
}

// runE returns a command's RunE, which opens the logs and loads the secrets before it calls run.
func (p *process) runE(run func(context.Context, *pflag.FlagSet) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		if err := p.start(); err != nil {
			return err
		}
		return run(cmd.Context(), cmd.Flags())
	}
}

func (p *process) start() (err error) {
	p.metrics = admin.NewRegistry()
	if p.log, err = p.logs.Logger(); err != nil {
		return err
	}
	audit, err := p.logs.Audit()
	if err != nil {
		return err
	}
	p.audit = audit.Logger
	admin.CountLogs(p.metrics, admin.Logs{Dropped: p.droppedLines, Diverted: audit.Diverted, Lost: audit.Lost})
	for _, secret := range p.secrets {
		if err := secret.load(); err != nil {
			return err
		}
	}
	return nil
}

func (p *process) droppedLines() int64 {
	if p.accessLog == nil {
		return logging.Stderr.Dropped()
	}
	return logging.Stderr.Dropped() + p.accessLog.Dropped()
}

// openStore takes the sockets that systemd has kept for a gateway. The last run may have served
// users on what is now the admin port or one of internalPorts, so those are freed.
func (p *process) openStore(internalPorts ...uint16) (*fdstore.Store, error) {
	store, err := fdstore.Open(p.log)
	if err != nil {
		return nil, err
	}
	for _, port := range append(internalPorts, p.adminPort) {
		store.Free(port)
	}
	return store, nil
}

// withAdmin serves the admin port for as long as run takes.
func (p *process) withAdmin(ready func() bool, run func() error) error {
	if p.accessLog != nil {
		defer p.accessLog.Flush(logging.ExitTimeout)
	}
	if p.adminPort == 0 {
		return run()
	}
	l, err := admin.Listen(p.adminBind, p.adminPort, "--admin-port")
	if err != nil {
		return err
	}
	stop := admin.Serve(l, admin.Config{Metrics: p.metrics, Ready: ready, Dump: p.dump, Profiles: p.profiles})
	return errors.Join(run(), stop())
}
