// Package agent connects a workload to Warren. It dials out to a gateway, keeps
// that tunnel up, and passes what arrives on it to the agent's parts:
//
//   - ports joins each stream to a service on this machine's loopback.
//   - idle decides when the workload may sleep, and has supervise stop and start its command.
//   - shell serves SSH, either in this process or, at the other end of link, in the workload's container.
//   - sshkeys keeps the workload's SSH keys in an authorized_keys file.
package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"sync"

	"github.com/warren-rde/warren/agent/idle"
	"github.com/warren-rde/warren/agent/idle/hold"
	"github.com/warren-rde/warren/agent/link"
	"github.com/warren-rde/warren/agent/ports"
	"github.com/warren-rde/warren/agent/sshkeys"
	"github.com/warren-rde/warren/agent/supervise"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/internal/version"
)

// An Agent serves one workload.
type Agent struct {
	config Config
	log    *slog.Logger
	hello  tunnel.AgentState // the first message of each session

	dialer    *dialer
	resumable *tunnel.ResumeTable
	lost      lostSessions
	ports     *ports.Table
	activity  *idle.Activity
	sleep     *idle.Controller
	workspace workspace
	keys      *sshkeys.File // nil without Config.AuthorizedKeys

	counters counters
	workers  sync.WaitGroup
}

// New checks config and returns an agent that has not connected yet.
func New(config Config) (_ *Agent, err error) {
	host, _ := os.Hostname() // The name is only shown to people.
	a := &Agent{
		config:   config,
		log:      cmp.Or(config.Logger, slog.Default()),
		hello:    tunnel.AgentState{Version: tunnel.Version, ID: rand.Text(), Host: host, Build: version.String(), Features: []string{tunnel.FeatureStreamPorts, tunnel.FeatureUDP, tunnel.FeatureResume}},
		activity: idle.NewActivity(),
	}
	a.resumable = tunnel.NewResumeTable(a.log)
	if a.dialer, err = newDialer(config); err != nil {
		return nil, err
	}
	a.dialer.urgent = func() bool { return a.resumable.Len() > 0 }
	portsConfig := ports.Config{
		Logger:          a.log,
		AllowPorts:      config.AllowPorts,
		Services:        config.Services,
		StartsWithAgent: config.managesWorkload(),
		SharedMachine:   config.ShareDir == "" && !inOwnContainer(),
	}
	if err := a.chooseWorkspace(&portsConfig); err != nil {
		return nil, err
	}
	if a.ports, err = ports.New(portsConfig); err != nil {
		return nil, err
	}
	if len(config.Command) > 0 {
		if err := supervise.Check(config.Command); err != nil {
			return nil, err
		}
	}
	if config.AuthorizedKeys != "" {
		if a.keys, err = sshkeys.New(a.log, config.AuthorizedKeys); err != nil {
			return nil, err
		}
		a.hello.Features = append(a.hello.Features, tunnel.FeatureSSHKeys)
	}
	a.sleep = idle.NewController(a.log, a.ports, a.activity, config.Command)
	a.sleep.SetNotice(a.noticeInTerminals)
	if server, ok := a.workspace.(*link.Server); ok {
		a.sleep.SetContainerCPU(server.UsedCPU)
	}
	return a, nil
}

// Run keeps the agent connected until ctx ends. It fails only if the gateway
// refuses a token that cannot change and has never been accepted.
func (a *Agent) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer a.workers.Wait()
	defer cancel()

	var commandEnv []string
	if a.config.managesWorkload() {
		if holds, err := hold.Listen(a.config.ShareDir); err != nil {
			a.log.Warn(`"warren-agent hold" will not work`, "reason", err)
		} else {
			commandEnv = holds.Env()
			a.workers.Go(func() { holds.Serve(ctx, a.activity.Hold) })
		}
	}
	a.workers.Go(func() { a.endResumable(ctx) })
	a.workers.Go(func() { a.workspace.Run(ctx) })
	a.workers.Go(func() { a.followWorkspace(ctx) })
	a.workers.Go(func() { a.ports.Run(ctx) })
	a.workers.Go(func() { a.ports.Finder.Run(ctx, a.portAttributes) })
	a.workers.Go(func() { a.recordWorkspaceUse(ctx) })
	a.workers.Go(func() { a.sleep.Run(ctx, commandEnv) })
	if a.keys != nil {
		a.workers.Go(func() { a.keys.Run(ctx) })
	}
	if a.dialer.unencrypted() {
		a.log.Warn("the token and all traffic travel unencrypted; use a wss:// server URL unless the network is trusted")
	}
	return a.stayConnected(ctx)
}

// inOwnContainer reports whether the agent runs in a container whose programs all belong to the
// workload. In that case the container's first process or its engine has started the agent. An
// agent that was started from a shell may be in a container that several people use as a machine.
func inOwnContainer() bool {
	if os.Getppid() > 1 {
		return false
	}
	_, errDocker := os.Stat("/.dockerenv")
	_, errPodman := os.Stat("/run/.containerenv")
	return errDocker == nil || errPodman == nil || os.Getenv("KUBERNETES_SERVICE_HOST") != ""
}
