package controlplane

import (
	"cmp"
	"context"
	"fmt"

	"github.com/warren-rde/warren/controlplane/apiserver"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/store"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/crds"
)

// answerTimeout leaves time for an election and an announcement.
const answerTimeout = 3 * fleet.AnnouncementTimeout

// powerRequests passes users' requests to wake and sleep on to the leader, from any replica.
type powerRequests struct {
	live *etcdstore.Live
	view *view
}

func (p powerRequests) rest(agent *crds.RDEAgent) fleet.Rest {
	p.view.mu.Lock()
	defer p.view.mu.Unlock()
	return p.view.fleet.Rest(agent.UID)
}

// soon is rest once done holds, or else after a short while.
func (p powerRequests) soon(ctx context.Context, agent *crds.RDEAgent, done func(fleet.Rest) bool) fleet.Rest {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	_ = p.view.await(ctx, func() bool { return done(p.view.fleet.Rest(agent.UID)) })
	return p.rest(agent)
}

// submit returns once the leader has dealt with a request and done holds.
func (p powerRequests) submit(ctx context.Context, agent *crds.RDEAgent, request store.PowerRequest, done func(fleet.Rest) bool) (rest fleet.Rest, err error) {
	revision, err := p.live.RequestPower(ctx, agent.UID, request)
	if err != nil {
		return rest, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := p.live.AwaitDelivery(ctx, revision); err != nil {
		return rest, err
	}
	err = p.view.await(ctx, func() bool {
		rest = p.view.fleet.Rest(agent.UID)
		return !rest.Asked && done(rest)
	})
	return rest, err
}

// Wake implements apiserver.Scaler.
func (p powerRequests) Wake(ctx context.Context, agent *crds.RDEAgent) error {
	if rest := p.rest(agent); !rest.Stoppable && !rest.Connected {
		return apiserver.Conflict("its agent is not connected, and only that could start it")
	}
	ended := func(rest fleet.Rest) bool { return rest.Phase == sleep.Asleep && rest.Cause == sleep.Ended }
	rest, err := p.submit(ctx, agent, store.WakeRequest, func(rest fleet.Rest) bool { return !rest.Shown || ended(rest) })
	if err == nil && ended(rest) {
		return apiserver.Conflict(fmt.Sprintf("its command ended (%s)", rest.Note))
	}
	return err
}

// Sleep implements apiserver.Scaler.
func (p powerRequests) Sleep(ctx context.Context, agent *crds.RDEAgent) error {
	// A visitor can be served a moment before the leader has noted the wake.
	before := p.soon(ctx, agent, func(rest fleet.Rest) bool { return rest.Phase != sleep.Waking })
	switch {
	case before.Erases && before.Phase != sleep.Asleep:
		return apiserver.Conflict("that would erase its files, as its pod has no persistent volume; add spec.storage, or set spec.ephemeral: true")
	case before.Phase == sleep.Asleep:
		return nil
	case !before.Connected:
		return apiserver.Conflict("its agent is not connected, so nobody can tell whether it is in use")
	case !before.Stoppable:
		return apiserver.Conflict("it has neither a pod nor a supervised command; start its agent as: warren-agent ... -- COMMAND")
	case before.Phase == sleep.Waking:
		return apiserver.Conflict("it is waking")
	}
	rest, err := p.submit(ctx, agent, store.SleepRequest, func(rest fleet.Rest) bool { return rest.Phase != sleep.Announced })
	switch {
	case err != nil:
		return err
	case rest.Slept > before.Slept: // It may have been woken again since.
	case rest.Note == sleep.NoAnswer, !rest.Connected:
		return apiserver.Conflict(sleep.NoAnswer + ", so nobody can tell whether it is in use")
	default:
		return apiserver.Conflict(fmt.Sprintf(`it is in use (%s); "warren stop" stops it all the same`, cmp.Or(rest.Note, "connections")))
	}
	// So that a look at the status does not contradict the answer.
	p.soon(ctx, agent, func(rest fleet.Rest) bool { return rest.Shown || rest.Phase != sleep.Asleep })
	return nil
}
