package agent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/dial"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// A new token takes a moment to reach every gateway, so a refusal is final
	// only once it has lasted for refusalTimeout.
	refusalTimeout = 3 * time.Second
	// A session that ends sooner than stableAfter counts as a failed attempt.
	stableAfter = 2 * time.Second
	// repeatLogAfter is how often an unchanged reason for not connecting is logged.
	repeatLogAfter = time.Minute
)

// stayConnected replaces each session as it becomes unusable, until ctx ends.
func (a *Agent) stayConnected(ctx context.Context) error {
	// The longest delay lets a fleet be back within seconds of a gateway's restart.
	retry := backoff.Backoff{Min: 100 * time.Millisecond, Max: 4 * time.Second}
	var current *session
	for {
		next, err := a.connect(ctx, &retry, current == nil)
		if next == nil {
			return err
		}
		current = a.switchSession(ctx, current, next)
		began := time.Now()
		if quic := a.upgradeToQUIC(current); quic != nil {
			current = a.switchSession(ctx, current, quic)
		}

		<-current.usable.Done()
		if ctx.Err() != nil {
			return nil
		}
		a.log.Info("reconnecting", "reason", context.Cause(current.usable).Error())
		if time.Since(began) > stableAfter {
			retry.Reset()
		} else if !a.pause(ctx, &retry, 0) {
			return nil
		}
	}
}

// switchSession starts to serve next, and returns it. The old session leaves only
// now, so that there is always one that serves.
func (a *Agent) switchSession(ctx context.Context, old, next *session) *session {
	a.log.Info("connected", "server", a.dialer.server.String(), "transport", next.tunnel.Transport(),
		"workload", tunnel.Printable(next.first.Workload, 128), "gateway", tunnel.Printable(next.first.Gateway, 128))
	a.counters.connects.Add(1)
	sessions := a.counters.sessions(next.tunnel.Transport())
	sessions.Add(1)
	next.usable, next.replace = context.WithCancelCause(ctx)
	a.workers.Go(func() {
		defer sessions.Add(-1)
		next.serve(ctx)
	})
	if old != nil {
		old.leave()
	}
	return next
}

// connect tries until it has a session. It returns neither a session nor an error
// if ctx ends first.
func (a *Agent) connect(ctx context.Context, retry *backoff.Backoff, neverConnected bool) (*session, error) {
	var refusedSince, logged time.Time
	var lastReason string
	for {
		s, err := a.openSession(ctx, a.dialer.dial)
		if err == nil || ctx.Err() != nil {
			return s, nil
		}
		a.counters.failures.Add(1)

		var status int
		if refusal, ok := errors.AsType[*tunnel.Refusal](err); ok {
			status = refusal.Status
		}
		tokenInvalid := status == http.StatusUnauthorized || status == http.StatusGone
		if tokenInvalid && a.keys != nil {
			a.keys.Revoke(a.dialer.token)
		}
		switch {
		case !tokenInvalid && status != http.StatusForbidden:
			refusedSince = time.Time{}
		case refusedSince.IsZero():
			refusedSince = time.Now()
		case time.Since(refusedSince) <= refusalTimeout:
		case neverConnected && a.config.TokenFile == "":
			return nil, fmt.Errorf("cannot connect to %s: %w", a.dialer.server, err)
		case neverConnected, status == http.StatusGone:
			a.sleep.Detach()
			fallthrough
		default:
			a.resumable.Detached.RevokeAll()
		}
		if reason := describeError(err); reason != lastReason || time.Since(logged) > repeatLogAfter {
			a.log.Warn("cannot connect; trying again", "server", a.dialer.server.String(), "reason", reason)
			lastReason, logged = reason, time.Now()
		}
		if !a.pause(ctx, retry, status) {
			return nil, nil
		}
	}
}

// pause waits before the next attempt, after one that was refused with status or got no answer.
// It is short while connections wait to be resumed, unless the agent itself is at fault.
func (a *Agent) pause(ctx context.Context, retry *backoff.Backoff, status int) bool {
	delay := retry.Next()
	if a.dialer.urgent() && status/100 != 4 {
		delay = min(delay, dial.HedgeInterval)
	}
	return backoff.Sleep(ctx, delay)
}

// upgradeToQUIC returns a QUIC session as soon as one can be opened. It returns nil
// if QUIC would be no better than current, or if current becomes unusable.
func (a *Agent) upgradeToQUIC(current *session) *session {
	if current.tunnel.Transport() == tunnel.QUIC || !a.dialer.prefersQUIC() {
		return nil
	}
	retry := backoff.Backoff{Min: 5 * time.Second, Max: 5 * time.Minute}
	for {
		s, err := a.openSession(current.usable, a.dialer.upgrade)
		if err == nil || errors.Is(err, tunnel.ErrLowRTT) {
			return s
		}
		a.log.Debug("QUIC is not available; staying on WebSocket", "reason", describeError(err))
		if !retry.Wait(current.usable) {
			return nil
		}
	}
}

// openSession makes one attempt to connect.
func (a *Agent) openSession(ctx context.Context, open func(context.Context) (*tunnel.Session, error)) (*session, error) {
	t, err := open(ctx)
	if err != nil {
		return nil, err
	}
	t.SetMeter(&a.counters.tunnels)
	ctx, cancel := context.WithTimeout(ctx, tunnel.HandshakeTimeout)
	defer cancel()
	hello := a.hello
	hello.Sleep, _ = a.sleep.Report()
	control, first, err := tunnel.OpenControl(ctx, t, hello)
	if err != nil {
		t.Close()
		return nil, err
	}
	a.dialer.workloadUID = first.UID
	return &session{agent: a, tunnel: t, control: control, first: first, token: a.dialer.token, state: hello}, nil
}
