package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"syscall"
	"time"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/exchange"
)

// churnInterval is the mean pause between one short-lived workload and the next.
const churnInterval = 3 * time.Second

const (
	created      = "RDEAgent created and served"
	changed      = "RDEAgent changed under a stream"
	userRevoked  = "user's tokens revoked"
	agentRevoked = "agent's token revoked"
	deleted      = "RDEAgent deleted"
	renamed      = "long-lived RDEAgent's service renamed"
)

// churn uses no name twice, so that anything that is kept by name shows as a leak.
func (s *soak) churn(ctx context.Context) {
	rng := s.newRand("churn")
	port, err := s.rig.Ports(2)
	if err != nil {
		s.journal.fail(created, err)
		return
	}
	for n := 0; s.pause(jitter(rng, churnInterval)); n++ {
		w := newWorkload(fmt.Sprint("short-lived-", n), shortLivedOwner, port)
		w.settings = s.gateways[0].Agent("")
		w.settings.Transport = pick(rng, transports)
		s.runLifecycle(ctx, rng, w, n%2 == 0)
		s.rename(ctx, pick(rng, s.withRole(stable, roaming)), fmt.Sprint("extra-", n))
	}
}

// A lifecycle is the steps of one workload, which end at the first that fails.
type lifecycle struct {
	*soak
	name   string
	failed bool
}

// step calls the API, which a fault of the control plane may excuse. Nothing excuses
// a change that was accepted and then has no effect.
func (l *lifecycle) step(what string, call, effect func() error) {
	if l.failed {
		return
	}
	a := attempt{what: what, where: l.name, needs: []string{apiPart}, began: time.Now()}
	err := call()
	if err == nil {
		a.needs, err = nil, effect()
	}
	l.journal.end(a, err)
	l.failed = err != nil
}

// runLifecycle creates a workload, changes it, revokes its tokens and deletes it.
func (s *soak) runLifecycle(ctx context.Context, rng *rand.Rand, w *workload, revoke bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*rig.Timeout)
	defer cancel()
	stop, err := serveBackends(w.Name, w.backendPort, &s.ledger)
	if err != nil {
		s.journal.fail(created, err)
		return
	}
	defer stop()
	l, gateways := &lifecycle{soak: s, name: w.Name}, s.stableGateways()
	defer l.cleanUp(ctx, w)

	// The first stream must survive a change, and the second must be reset at the end.
	var kept, toReset *exchange.Stream
	defer func() {
		for _, stream := range []*exchange.Stream{kept, toReset} {
			if stream != nil {
				stream.Abort()
			}
		}
	}()
	l.step(created, func() error { return s.declare(ctx, w) }, func() (err error) {
		err = s.startAgent(w)
		if err == nil {
			err = s.awaitService(ctx, gateways, w)
		}
		if err == nil {
			kept, err = s.newTransfer(tcpProbe, w, pick(rng, gateways)).begin(ctx)
		}
		if err == nil {
			toReset, err = s.newTransfer(tcpProbe, w, pick(rng, gateways)).begin(ctx)
		}
		return err
	})

	var token string
	private := func(g *gateway) transfer {
		tr := s.newTransfer(kind{service: privateWeb, client: freshHTTP}, w, g)
		tr.token = token
		return tr
	}
	l.step(changed, func() (err error) {
		w.Spec.Services = append(w.Spec.Services, w.httpService(privateWeb, crds.AccessOwner))
		token, err = s.admin.CreateUserToken(ctx, shortLivedOwner, false, time.Hour)
		if err == nil {
			err = s.admin.Put(ctx, w.RDEAgent)
		}
		return err
	}, func() error { return errors.Join(s.awaitAnswer(ctx, gateways, private, nil), kept.Finish()) })
	l.step(userRevoked, func() error { return s.admin.RevokeUserTokens(ctx, shortLivedOwner) },
		func() error { return s.awaitAnswer(ctx, gateways, private, exchange.ErrRejected) })

	ended := func() error { return awaitReset(toReset) }
	if revoke {
		l.step(agentRevoked, func() error { return s.admin.RevokeToken(ctx, w.settings.Token) }, ended)
		ended = func() error { return nil }
	}
	l.step(deleted, func() error { return s.remove(ctx, w) }, func() error { return errors.Join(s.awaitUnknown(ctx, w), ended()) })
}

// cleanUp leaves nothing that could be taken for a leak, or answer for the next workload.
func (l *lifecycle) cleanUp(ctx context.Context, w *workload) {
	var err error
	if l.failed {
		err = errors.Join(poll(ctx, func() error { return l.remove(ctx, w) }), l.awaitUnknown(ctx, w))
	}
	if w.agent != nil {
		err = errors.Join(err, w.agent.Stop(syscall.SIGTERM))
	}
	if err != nil {
		l.journal.fail(deleted, fmt.Errorf("cleaning up after %s: %w", w.Name, err))
	}
}

func (s *site) remove(ctx context.Context, w *workload) error {
	_, err := s.admin.WriteResource(ctx, http.MethodDelete, restapi.RDEAgentPath(namespace, w.Name), nil, restapi.WriteOptions{})
	return err
}

func (s *soak) awaitUnknown(ctx context.Context, w *workload) error {
	return s.awaitAnswer(ctx, s.stableGateways(), func(g *gateway) transfer { return s.newTransfer(httpProbe, w, g) }, exchange.ErrRejected)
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
	(&lifecycle{soak: s, name: w.Name}).step(renamed, func() error {
		return s.admin.Put(ctx, next)
	}, func() error {
		return s.awaitAnswer(ctx, s.stableGateways(), func(g *gateway) transfer {
			return s.newTransfer(kind{service: service, client: freshHTTP}, w, g)
		}, nil)
	})
}
