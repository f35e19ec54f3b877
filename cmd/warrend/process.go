package main

import (
	"errors"
	"io"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/internal/admin"
	"github.com/warren-rde/warren/internal/logging"
)

// process is what every command has: a log, metrics and the admin port.
type process struct {
	logs      logging.Flags
	adminBind ipFlag
	adminPort uint16
	profiles  bool

	log, audit *slog.Logger
	// accessLog is nil unless a gateway keeps one.
	accessLog *logging.Writer
	metrics   *prometheus.Registry
	// dump is set by the commands that have xDS resources.
	dump func(io.Writer) error
}

func (p *process) register(flags *pflag.FlagSet) {
	p.logs.Register(flags)
	p.adminBind = loopback()
	flags.Var(&p.adminBind, "admin-bind", "address of the admin port, which has no login")
	flags.Uint16Var(&p.adminPort, "admin-port", 9901, "`port` for /healthz, /readyz and /metrics; 0 for none")
	flags.BoolVar(&p.profiles, "pprof", false, "also serve Go profiles on the admin port, under /debug/pprof/")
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
	return nil
}

func (p *process) droppedLines() int64 {
	if p.accessLog == nil {
		return logging.Stderr.Dropped()
	}
	return logging.Stderr.Dropped() + p.accessLog.Dropped()
}

// withAdmin serves the admin port for as long as run takes.
func (p *process) withAdmin(ready func() bool, run func() error) error {
	if p.accessLog != nil {
		defer p.accessLog.Flush(logging.ExitTimeout)
	}
	if p.adminPort == 0 {
		return run()
	}
	l, err := admin.Listen(p.adminBind.Addr, p.adminPort, "--admin-port")
	if err != nil {
		return err
	}
	stop := admin.Serve(l, admin.Config{Metrics: p.metrics, Ready: ready, Dump: p.dump, Profiles: p.profiles})
	return errors.Join(run(), stop())
}
