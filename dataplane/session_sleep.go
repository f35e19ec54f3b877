package dataplane

import (
	"slices"
	"time"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/tunnel"
)

// streamPatience is how long, once sleep is announced, a session's streams may take
// to end before the agent is asked anyway.
const streamPatience = time.Second

// A vigil is a session's part in sleep. It is guarded by workload.mu.
type vigil struct {
	// opening counts streams that have been let through and that the tunnel may not
	// count yet.
	opening int
	// announced is the last epoch whose announcement was seen. The agent is asked
	// only once settled, when no stream can still be on its way to it.
	announced      uint64
	settled, inUse bool
	// idleSince is by this gateway's clock.
	idleSince time.Time
}

// noteReport takes a report that has just arrived.
func (v *vigil) noteReport(report *tunnel.SleepReport) {
	if report == nil {
		return
	}
	// Delays on the way must not make each repetition look like news.
	since := time.Now().Add(-time.Duration(report.IdleMillis) * time.Millisecond)
	if since.Sub(v.idleSince).Abs() > time.Second {
		v.idleSince = since
	}
}

// unready reports whether the agent says that a service cannot take a stream yet.
func (s *session) unready(service string) bool {
	sleep, report := s.workload.policy.Load().GetSleep(), s.agent.Sleep
	switch {
	case sleep == nil || report == nil:
		return false
	case report.State == tunnel.Dormant || report.State == tunnel.Exited:
		return true
	}
	sleeps := (sleep.GetPod() || report.Command) && (sleep.GetEpoch() > 0 || sleep.GetIdleTimeout().AsDuration() > 0)
	return sleeps && report.Starting && !slices.Contains(report.Started, service)
}

// admits reports whether a stream may go to a service now. Between two steps the
// agent's word is enough, as it never turns dormant in an epoch that it has taken up
// awake, and there may be no leader to take the next. The caller holds workload.mu.
func (s *session) admits(service string) bool {
	sleep, report := s.workload.policy.Load().GetSleep(), s.agent.Sleep
	answered := isBetween(sleep) && report != nil && report.Epoch == sleep.GetEpoch()
	return (isAwake(sleep) || answered) && !s.unready(service)
}

// letThrough reports whether a stream may be opened now, and if so the caller must
// call opened afterwards. It is the one place that sleep shuts.
func (s *session) letThrough(service string) bool {
	w := s.workload
	w.mu.Lock()
	defer w.mu.Unlock()
	if !s.admits(service) {
		if isDown(w.policy.Load().GetSleep()) {
			w.askToWake() // The gateway that it entered may have no control plane to ask.
		}
		return false
	}
	s.opening++
	return true
}

func (s *session) opened() {
	s.workload.mu.Lock()
	defer s.workload.mu.Unlock()
	s.opening--
}

// sleepOrder returns what to tell the agent. The caller holds workload.mu.
func (s *session) sleepOrder(sleep *gatewaypb.Sleep) *tunnel.SleepOrder {
	if sleep == nil {
		return nil
	}
	order := &tunnel.SleepOrder{
		Epoch: sleep.GetEpoch(), Slept: sleep.GetSlept(), Now: sleep.GetNow(), Pod: sleep.GetPod(),
		IdleMillis: sleep.GetIdleTimeout().AsDuration().Milliseconds(), StartMillis: sleep.GetWakeTimeout().AsDuration().Milliseconds(),
		QuietBelow: sleep.GetQuietBelow(), BusyAbove: sleep.GetBusyAbove(),
	}
	switch sleep.GetPhase() {
	case gatewaypb.SleepPhase_SLEEP_PHASE_ANNOUNCED:
		if s.announced != order.Epoch {
			s.announced, s.settled = order.Epoch, false
			s.workload.gateway.workers.Go(func() { s.settle(sleep) })
		}
		if s.settled {
			order.Step, order.InUse = tunnel.StepAsk, s.inUse
		}
	case gatewaypb.SleepPhase_SLEEP_PHASE_ASLEEP:
		order.Step = tunnel.StepSleep
	default:
		order.Step = tunnel.StepWake
	}
	return order
}

// settle waits for the streams that only pools kept open to end. Which of the rest
// are quiet, only the agent knows.
func (s *session) settle(sleep *gatewaypb.Sleep) {
	streams := func() int {
		s.workload.mu.Lock()
		defer s.workload.mu.Unlock()
		return s.opening + s.tunnel.Opened()
	}
	for deadline := time.Now().Add(streamPatience); streams() > 0 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	inUse := streams() > 0 && sleep.GetQuietBelow() == 0
	s.change(func() {
		if s.announced == sleep.GetEpoch() {
			s.settled, s.inUse = true, inUse || s.opening > 0
		}
	})
}

var activities = map[tunnel.SleepState]gatewaypb.ActivityState{
	tunnel.Idle:    gatewaypb.ActivityState_ACTIVITY_STATE_IDLE,
	tunnel.Due:     gatewaypb.ActivityState_ACTIVITY_STATE_DUE,
	tunnel.Dormant: gatewaypb.ActivityState_ACTIVITY_STATE_DORMANT,
	tunnel.Exited:  gatewaypb.ActivityState_ACTIVITY_STATE_EXITED,
}

// activity returns what to tell the control plane. The caller holds workload.mu.
func (s *session) activity(policy *policy) *gatewaypb.Activity {
	report := s.agent.Sleep
	if report == nil || !report.Command && policy.GetSleep() == nil {
		return nil
	}
	activity := &gatewaypb.Activity{
		Epoch: report.Epoch, State: activities[report.State], Command: report.Command,
		Note: tunnel.Printable(report.Note, maxAgentText), Doubt: tunnel.Printable(report.Doubt, 2*maxAgentText),
	}
	if report.State == tunnel.Idle || report.State == tunnel.Due {
		activity.IdleSinceMillis = s.workload.gateway.uplink.Millis(s.idleSince)
	}
	for _, service := range policy.GetServices() {
		if s.unready(service.GetName()) {
			activity.Starting = append(activity.Starting, service.GetName())
		}
	}
	return activity
}
