package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/exchange"
)

// churnPace is the mean pause between one short-lived workload and the next.
const churnPace = 3 * time.Second

const (
	created      = "RDEAgent created and served"
	changed      = "RDEAgent changed under a stream"
	userRevoked  = "user's tokens revoked"
	agentRevoked = "agent's token revoked"
	deleted      = "RDEAgent deleted"
	renamed      = "long-lived RDEAgent's service renamed"
)

// churn uses no name twice, so that whatever is kept by name adds up.
func (s *soak) churn(ctx context.Context) {
	dice := s.dice("churn")
	port, err := s.rig.Ports(2)
	if err != nil {
		s.journal.fail(created, err)
		return
	}
	for n := 0; s.pause(about(dice, churnPace)); n++ {
		w := newWorkload(fmt.Sprint("guest-", n), visitor, port)
		w.settings = s.gateways[0].Agent("")
		w.settings.Transport = pick(dice, transports)
		s.comeAndGo(ctx, dice, w, n%2 == 0)
		s.rename(ctx, pick(dice, s.with(anchored, roaming)), fmt.Sprint("extra-", n))
	}
}

// A life is the steps of one workload, which end at the first that fails.
type life struct {
	*soak
	name   string
	failed bool
}

// step calls the API, which a fault of the control plane may excuse. Nothing excuses
// a change that was accepted and then has no effect.
func (l *life) step(what string, call, effect func() error) {
	if l.failed {
		return
	}
	a := attempt{what: what, where: l.name, needs: []string{theAPI}, began: time.Now()}
	err := call()
	if err == nil {
		a.needs, err = nil, effect()
	}
	l.journal.end(a, err)
	l.failed = err != nil
}

// comeAndGo takes a workload through its whole life.
func (s *soak) comeAndGo(ctx context.Context, dice *rand.Rand, w *workload, revoke bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*rig.Timeout)
	defer cancel()
	stop, err := serveBackends(w.Name, w.backendPort, &s.ledger)
	if err != nil {
		s.journal.fail(created, err)
		return
	}
	defer stop()
	l, gateways := &life{soak: s, name: w.Name}, s.steadyGateways()
	defer l.tidy(ctx, w)

	var kept, doomed *exchange.Stream
	defer func() {
		for _, stream := range []*exchange.Stream{kept, doomed} {
			if stream != nil {
				stream.Abort()
			}
		}
	}()
	l.step(created, func() error { return s.declare(ctx, w) }, func() (err error) {
		if err = s.startAgent(w); err == nil {
			err = s.awaitService(ctx, gateways, w)
		}
		if err == nil {
			kept, err = s.newVisit(tcpProbe, w, pick(dice, gateways)).begin(ctx)
		}
		if err == nil {
			doomed, err = s.newVisit(tcpProbe, w, pick(dice, gateways)).begin(ctx)
		}
		return err
	})

	var token string
	private := func(g *gateway) visit {
		v := s.newVisit(kind{service: privateWeb, client: freshHTTP}, w, g)
		v.token = token
		return v
	}
	l.step(changed, func() (err error) {
		w.Spec.Services = append(w.Spec.Services, w.httpService(privateWeb, crds.AccessOwner))
		if token, err = s.admin.CreateUserToken(ctx, visitor, false, time.Hour); err == nil {
			_, _, err = s.admin.Put(ctx, w.RDEAgent, false)
		}
		return err
	}, func() error { return errors.Join(s.awaitAnswer(ctx, gateways, private, nil), kept.Finish()) })
	l.step(userRevoked, func() error { return s.admin.RevokeUserTokens(ctx, visitor) },
		func() error { return s.awaitAnswer(ctx, gateways, private, exchange.ErrRejected) })

	ended := func() error { return awaitReset(doomed) }
	if revoke {
		l.step(agentRevoked, func() error { return s.admin.RevokeToken(ctx, w.settings.Token) }, ended)
		ended = func() error { return nil }
	}
	l.step(deleted, func() error { return s.remove(ctx, w) }, func() error { return errors.Join(s.awaitUnknown(ctx, w), ended()) })
}

// tidy leaves nothing that could be taken for a leak, or answer for the next workload.
func (l *life) tidy(ctx context.Context, w *workload) {
	var err error
	if l.failed {
		err = errors.Join(poll(ctx, func() error { return l.remove(ctx, w) }), l.awaitUnknown(ctx, w))
	}
	if w.agent != nil {
		err = errors.Join(err, end(w.agent, syscall.SIGTERM))
	}
	if err != nil {
		l.journal.fail(deleted, fmt.Errorf("tidying up after %s: %w", w.Name, err))
	}
}

func (s *site) remove(ctx context.Context, w *workload) error {
	_, err := s.admin.Delete(ctx, namespace, w.Name, false)
	return err
}

func (s *soak) awaitUnknown(ctx context.Context, w *workload) error {
	return s.awaitAnswer(ctx, s.steadyGateways(), func(g *gateway) visit { return s.newVisit(httpProbe, w, g) }, exchange.ErrRejected)
}

// awaitReset is for a stream on which nothing is under way.
func awaitReset(stream *exchange.Stream) error {
	if _, err := io.Copy(io.Discard, stream.Conn); !errors.Is(err, syscall.ECONNRESET) {
		return errors.Join(errors.New("its open stream was not reset"), err)
	}
	return nil
}

// rename gives a workload a further service, in place of the one that it gave it last.
func (s *soak) rename(ctx context.Context, w *workload, service string) {
	next := w.DeepCopy()
	next.Spec.Services = append(next.Spec.Services, w.httpService(service, crds.AccessPublic))
	(&life{soak: s, name: w.Name}).step(renamed, func() error {
		_, _, err := s.admin.Put(ctx, next, false)
		return err
	}, func() error {
		return s.awaitAnswer(ctx, s.steadyGateways(), func(g *gateway) visit {
			return s.newVisit(kind{service: service, client: freshHTTP}, w, g)
		}, nil)
	})
}
