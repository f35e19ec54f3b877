// Package agent connects a workload to Warren. It dials out to a gateway, and
// joins each stream that the gateway opens to a port on this machine's loopback.
package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/warren-rde/warren/agent/hold"
	"github.com/warren-rde/warren/agent/internal/command"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/internal/version"
)

const (
	// A new token takes a moment to reach every gateway, so a refusal is final
	// only once it has lasted this long.
	refusalPatience = 3 * time.Second
	// A connection that ends sooner than this counts as a failed attempt.
	stableAfter = 2 * time.Second
	// leaveTimeout is how long open streams may go on when the agent stops.
	leaveTimeout = 2 * time.Second
	// repeatAfter is how often an unchanged reason for not connecting is logged.
	repeatAfter = time.Minute
)

// An Agent serves one workload.
type Agent struct {
	log      *slog.Logger
	dialer   *dialer
	services *services
	sleeper  *sleeper
	keys     *keyFile // nil unless asked for
	shareDir string
	hello    tunnel.AgentState
	counters counters
	workers  sync.WaitGroup
}

// New checks config.
func New(config Config) (*Agent, error) {
	dialer, err := newDialer(config)
	if err != nil {
		return nil, err
	}
	allowed, err := parsePorts(config.AllowPorts)
	if err != nil {
		return nil, err
	}
	initial, err := parseServices(config.Services)
	if err != nil {
		return nil, err
	}
	if len(config.Command) > 0 {
		if err := command.Check(config.Command); err != nil {
			return nil, err
		}
	}
	host, _ := os.Hostname() // It is only shown to people.
	a := &Agent{
		log:      cmp.Or(config.Logger, slog.Default()),
		dialer:   dialer,
		shareDir: config.ShareDir,
		hello:    tunnel.AgentState{Version: tunnel.Version, ID: rand.Text(), Host: host, Build: version.String()},
	}
	if a.keys, err = newKeyFile(a.log, config.AuthorizedKeys); err != nil {
		return nil, err
	} else if a.keys != nil {
		a.hello.Features = []string{tunnel.FeatureSSHKeys}
	}
	activity := newActivity()
	a.services = newServices(a.log, allowed, initial, activity)
	a.services.onConnection, a.services.counters = config.OnConnection, &a.counters
	a.services.startTogether = len(config.Command) > 0 || config.ShareDir != ""
	a.services.sharedMachine = config.ShareDir == "" && !inOwnContainer()
	a.sleeper = newSleeper(a.log, a.services, activity, config.Command)
	return a, nil
}

// Run keeps the agent connected until ctx ends. It fails only if a token that
// cannot change is refused before it was ever accepted.
func (a *Agent) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer a.workers.Wait()
	defer cancel()
	if len(a.sleeper.argv) > 0 || a.shareDir != "" {
		if holds, err := hold.Listen(a.shareDir); err != nil {
			a.log.Warn(`"warren-agent hold" will not work`, "reason", err)
		} else {
			a.sleeper.env = holds.Env()
			a.workers.Go(func() { holds.Serve(ctx, a.sleeper.activity.hold) })
		}
	}
	a.workers.Go(func() { a.services.watch(ctx) })
	a.workers.Go(func() { a.sleeper.run(ctx) })
	if a.keys != nil {
		a.workers.Go(func() { a.keys.run(ctx) })
	}
	if a.dialer.inClear() {
		a.log.Warn("the token and all traffic travel unencrypted; use a wss:// server URL unless the network is trusted")
	}

	// The longest delay lets a fleet be back within seconds of a gateway's restart.
	retry := backoff.Backoff{Min: 100 * time.Millisecond, Max: 4 * time.Second}
	var current *link
	for {
		next, err := a.connect(ctx, &retry, current)
		if next == nil {
			return err
		}
		// The old link leaves only now, so that there is always one that serves.
		current = a.adopt(ctx, next, current)
		began := time.Now()
		if faster := a.awaitBetter(ctx, current); faster != nil {
			current = a.adopt(ctx, faster, current)
		}

		select {
		case <-ctx.Done():
			return nil
		case <-current.unfit:
		}
		a.log.Info("reconnecting", "reason", current.whyUnfit)
		if time.Since(began) > stableAfter {
			retry.Reset()
		} else if !retry.Wait(ctx) {
			return nil
		}
	}
}

func (a *Agent) adopt(ctx context.Context, next, old *link) *link {
	a.log.Info("connected", "server", a.dialer.server.String(), "transport", next.session.Transport(),
		"workload", tunnel.Printable(next.first.Workload, 128), "gateway", tunnel.Printable(next.first.Gateway, 128))
	a.counters.connects.Add(1)
	sessions := a.counters.sessions(next.session.Transport())
	sessions.Add(1)
	a.workers.Go(func() {
		defer sessions.Add(-1)
		next.serve(ctx)
	})
	if old != nil {
		old.leave()
	}
	return next
}

// connect tries until it has a link. It returns neither link nor error if ctx
// ends first.
func (a *Agent) connect(ctx context.Context, retry *backoff.Backoff, old *link) (*link, error) {
	var refusedSince, logged time.Time
	var lastReason string
	for {
		l, err := a.open(ctx, a.dialer.dial)
		if err == nil || ctx.Err() != nil {
			return l, nil
		}
		a.counters.failures.Add(1)

		var status int
		if refusal, ok := errors.AsType[*tunnel.Refusal](err); ok {
			status = refusal.Status
		}
		if status == http.StatusUnauthorized || status == http.StatusGone {
			a.keys.withdraw(a.dialer.token)
		}
		switch {
		case status != http.StatusUnauthorized && status != http.StatusForbidden && status != http.StatusGone:
			refusedSince = time.Time{}
		case refusedSince.IsZero():
			refusedSince = time.Now()
		case time.Since(refusedSince) <= refusalPatience:
		case old == nil && a.dialer.config.TokenFile == "":
			return nil, fmt.Errorf("cannot connect to %s: %w", a.dialer.server, err)
		case old == nil, status == http.StatusGone:
			a.sleeper.dismiss()
		}
		if reason := explain(err); reason != lastReason || time.Since(logged) > repeatAfter {
			a.log.Warn("cannot connect; trying again", "server", a.dialer.server.String(), "reason", reason)
			lastReason, logged = reason, time.Now()
		}
		if !retry.Wait(ctx) {
			return nil, nil
		}
	}
}

// awaitBetter returns a QUIC link as soon as one can be had, if that is to be
// preferred to current. It returns nil if not, or if current becomes unfit.
func (a *Agent) awaitBetter(ctx context.Context, current *link) *link {
	if current.session.Transport() == tunnel.QUIC || !a.dialer.prefersQUIC() {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a.workers.Go(func() {
		select {
		case <-current.unfit:
			cancel()
		case <-ctx.Done():
		}
	})

	retry := backoff.Backoff{Min: 5 * time.Second, Max: 5 * time.Minute}
	for {
		l, err := a.open(ctx, a.dialer.dialDistantQUIC)
		if err == nil || errors.Is(err, errNear) {
			return l
		}
		a.log.Debug("QUIC is not available; staying on WebSocket", "reason", explain(err))
		if !retry.Wait(ctx) {
			return nil
		}
	}
}

// open makes one attempt to connect.
func (a *Agent) open(ctx context.Context, dial func(context.Context) (*tunnel.Session, error)) (*link, error) {
	session, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	session.CountOn(&a.counters.tunnels)
	ctx, cancel := context.WithTimeout(ctx, tunnel.HandshakeTimeout)
	defer cancel()
	hello := a.hello
	hello.Sleep, _ = a.sleeper.report()
	control, first, err := tunnel.Greet(ctx, session, hello)
	if err != nil {
		session.Close()
		return nil, err
	}
	a.dialer.workloadUID = first.UID
	return &link{
		token: a.dialer.token, log: a.log, services: a.services, sleeper: a.sleeper, keys: a.keys, session: session, control: control,
		first: first, state: hello, unfit: make(chan struct{}),
	}, nil
}
