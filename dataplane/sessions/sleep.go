package sessions

import (
	"cmp"
	"slices"
	"time"

	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/tunnel"
)

// settleTimeout is how long a session's streams may take to end once sleep is announced.
// After that, the agent is asked to sleep anyway.
const settleTimeout = time.Second

func isAwake(sleep *gatewaypb.Sleep) bool {
	return sleep.GetPhase() == gatewaypb.SleepPhase_SLEEP_PHASE_UNSPECIFIED
}

// needsWake reports whether a workload is asleep, or is about to be.
func needsWake(sleep *gatewaypb.Sleep) bool {
	return sleep.GetPhase() == gatewaypb.SleepPhase_SLEEP_PHASE_ANNOUNCED || sleep.GetPhase() == gatewaypb.SleepPhase_SLEEP_PHASE_ASLEEP
}

// isInTransition reports whether a workload is neither awake nor asleep.
func isInTransition(sleep *gatewaypb.Sleep) bool {
	return !isAwake(sleep) && sleep.GetPhase() != gatewaypb.SleepPhase_SLEEP_PHASE_ASLEEP
}

// sleepState is what a session keeps about sleep.
type sleepState struct {
	// opening counts the streams that have passed beginOpen, and that the tunnel may not count yet.
	opening int
	// announced is the last epoch for which sleep was announced.
	announced uint64
	// settled says that no stream can still be on its way to the agent. Only then is the
	// agent asked to sleep, and told whether any stream is inUse.
	settled, inUse bool
	// idleSince is by this gateway's clock.
	idleSince time.Time
}

// updateIdleSince takes a report that has just arrived.
func (s *sleepState) updateIdleSince(report *tunnel.SleepReport) {
	if report == nil {
		return
	}
	// A small difference is the network's delay, and must not make each repeated report look new.
	since := time.Now().Add(-time.Duration(report.IdleMillis) * time.Millisecond)
	if since.Sub(s.idleSince).Abs() > time.Second {
		s.idleSince = since
	}
}

// reportsUnready reports whether the agent says that a service cannot take a stream yet.
func (s *session) reportsUnready(service string) bool {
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

// canServe reports whether a stream may go to a service now. During a transition the agent's
// report decides, because there may be no leader to finish the transition. That is safe,
// since an agent that has answered an epoch as awake never turns dormant in that epoch.
func (s *session) canServe(service string) bool {
	sleep, report := s.workload.policy.Load().GetSleep(), s.agent.Sleep
	answered := isInTransition(sleep) && report != nil && report.Epoch == sleep.GetEpoch()
	return (isAwake(sleep) || answered) && !s.reportsUnready(service)
}

// beginOpen reports whether a stream may be opened now, and if so the caller must call endOpen
// afterwards. Every stream passes here, so this is where sleep keeps streams from the agent.
func (s *session) beginOpen(service string) bool {
	w := s.workload
	w.mu.Lock()
	defer w.mu.Unlock()
	if !s.canServe(service) {
		if needsWake(w.policy.Load().GetSleep()) {
			w.requestWake() // The gateway where the stream entered may have no control plane to ask.
		}
		return false
	}
	s.opening++
	return true
}

func (s *session) endOpen() {
	s.workload.mu.Lock()
	defer s.workload.mu.Unlock()
	s.opening--
}

// sleepOrder returns what to tell the agent about sleep.
func (s *session) sleepOrder(sleep *gatewaypb.Sleep) *tunnel.SleepOrder {
	if sleep == nil {
		return nil
	}
	order := &tunnel.SleepOrder{
		Epoch: sleep.GetEpoch(), Slept: sleep.GetSlept(), Now: sleep.GetNow(), Pod: sleep.GetPod(),
		IdleMillis: sleep.GetIdleTimeout().AsDuration().Milliseconds(), StartMillis: sleep.GetWakeTimeout().AsDuration().Milliseconds(),
		QuietBelow: sleep.GetQuietBelow(), BusyAbove: sleep.GetBusyAbove(),
		Freeze: sleep.GetFreeze(), StopAfterMillis: sleep.GetStopAfter().AsDuration().Milliseconds(), Warn: sleep.GetWarn(),
	}
	switch sleep.GetPhase() {
	case gatewaypb.SleepPhase_SLEEP_PHASE_ANNOUNCED:
		if s.announced != order.Epoch {
			s.announced, s.settled = order.Epoch, false
			s.workload.agents.Workers.Go(func() { s.settle(sleep) })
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

// settle waits for the end of the streams that only pools kept open. With quietBelow, the
// remaining streams do not count as use here, because only the agent knows which are quiet.
func (s *session) settle(sleep *gatewaypb.Sleep) {
	streams := func() int {
		s.workload.mu.Lock()
		defer s.workload.mu.Unlock()
		return s.opening + s.tunnel.NumOpened()
	}
	for deadline := time.Now().Add(settleTimeout); streams() > 0 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	inUse := streams() > 0 && sleep.GetQuietBelow() == 0
	s.workload.update(func() {
		if s.announced == sleep.GetEpoch() {
			s.settled, s.inUse = true, inUse || s.opening > 0
		}
	})
}

var activityStates = map[tunnel.SleepState]gatewaypb.ActivityState{
	tunnel.Idle:    gatewaypb.ActivityState_ACTIVITY_STATE_IDLE,
	tunnel.Due:     gatewaypb.ActivityState_ACTIVITY_STATE_DUE,
	tunnel.Dormant: gatewaypb.ActivityState_ACTIVITY_STATE_DORMANT,
	tunnel.Exited:  gatewaypb.ActivityState_ACTIVITY_STATE_EXITED,
}

var frozenNeeds = map[tunnel.FreezeState]gatewaypb.FrozenNeed{
	tunnel.Thawed:  gatewaypb.FrozenNeed_FROZEN_NEED_THAW,
	tunnel.Wanted:  gatewaypb.FrozenNeed_FROZEN_NEED_WAKE,
	tunnel.Expired: gatewaypb.FrozenNeed_FROZEN_NEED_STOP,
}

// activity returns what to tell the control plane about sleep.
func (s *session) activity(policy *route.Policy) *gatewaypb.Activity {
	report := s.agent.Sleep
	if report == nil || !report.Command && policy.GetSleep() == nil {
		return nil
	}
	activity := &gatewaypb.Activity{
		Epoch: report.Epoch, State: activityStates[report.State], Command: report.Command,
		Note: tunnel.Printable(report.Note, maxAgentText), Doubt: tunnel.Printable(report.Doubt, 2*maxAgentText),
		CanFreeze: report.CanFreeze, Running: tunnel.Printable(report.Running, maxAgentText),
	}
	if report.Freeze != "" {
		activity.Need = cmp.Or(frozenNeeds[report.Freeze], gatewaypb.FrozenNeed_FROZEN_NEED_NOTHING)
	}
	if report.State == tunnel.Idle || report.State == tunnel.Due || report.Freeze != "" {
		activity.IdleSinceMillis = s.workload.agents.Uplink.Millis(s.idleSince)
	}
	for _, service := range policy.GetServices() {
		if s.reportsUnready(service.GetName()) {
			activity.Starting = append(activity.Starting, service.GetName())
		}
	}
	return activity
}
