package fleet

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/crds"
)

// Reasons that more than one condition has.
const (
	reasonSleeping     = "Sleeping"
	reasonWaking       = "Waking"
	reasonSuspended    = "Suspended"
	reasonCommandEnded = "CommandEnded"
)

// showSleep changes a status that takes no account of sleep into one that does.
func (f *Fleet) showSleep(status *crds.RDEAgentStatus, w *workload, serving *session) {
	state, ready := w.scale.State, &status.Conditions[0]
	show := func(phase crds.Phase, reason, message string) {
		status.Phase, ready.Status, ready.Reason, ready.Message = phase, metav1.ConditionFalse, reason, message
	}
	switch {
	case f.rival(w) != nil, w.agent.Spec.Suspended, !f.hasPod(w) && serving == nil:
	case state.Phase == sleep.Asleep && state.Cause == sleep.Ended:
		show(crds.PhaseFailed, reasonCommandEnded, fmt.Sprintf("The command ended (%s). The next connection starts it again; the agent's output may say more.", state.Note))
	case state.Phase == sleep.Asleep:
		show(crds.PhaseSleeping, reasonSleeping, sleepCauses[state.Cause])
		hideAbsence(status)
	case status.Phase != crds.PhaseFailed && w.isWaking(status.Phase, serving):
		message := "The workload is waking."
		if status.Phase == crds.PhasePending {
			message += " " + ready.Message
		}
		show(crds.PhaseWaking, reasonWaking, message)
		hideAbsence(status)
	}
	if w.ttl() == 0 {
		return
	}
	idle := f.idleSleep(status, w, serving)
	status.Conditions = append(status.Conditions, idle)
	if reason, message := f.sleepBlocked(status, w, serving); reason != "" && idle.Status == metav1.ConditionTrue {
		status.Conditions = append(status.Conditions, condition(crds.ConditionSleepBlocked, metav1.ConditionTrue, reason, message))
		status.SleepsAt = nil
	}
}

var sleepCauses = map[sleep.Cause]string{
	sleep.Idle:      "The workload sleeps because it was idle. Any connection wakes it.",
	sleep.Requested: "The workload sleeps because it was asked to. Any connection wakes it.",
	sleep.Suspended: "The workload is about to start again.",
	sleep.Found:     "The workload was found stopped, and is left so. Any connection wakes it.",
}

// isWaking reports whether w has been woken and nothing of it is up yet. phase is
// what it would otherwise have.
func (w *workload) isWaking(phase crds.Phase, serving *session) bool {
	state := w.scale.State
	switch {
	case state.Phase == sleep.Waking:
		return true
	case state.Slept == 0:
		return false
	case state.Phase == sleep.Announced:
		return w.status.Phase == crds.PhaseWaking
	case phase != crds.PhaseReady:
		return w.status.Phase == crds.PhaseWaking || w.status.Phase == crds.PhaseSleeping
	}
	return serving.Activity != nil && serving.Activity.State != sleep.Dormant && len(serving.Activity.Starting) >= len(w.services)
}

// hideAbsence keeps what sleep has stopped from looking like a fault.
func hideAbsence(status *crds.RDEAgentStatus) {
	ready := status.Conditions[0]
	for i := range status.Conditions {
		switch c := &status.Conditions[i]; {
		case c.Type == crds.ConditionAgentConnected && c.Status != metav1.ConditionTrue:
			c.Reason, c.Message = ready.Reason, "The agent is in the pod, which is not running."
		case c.Type == crds.ConditionServicesListening:
			c.Status, c.Reason, c.Message = metav1.ConditionUnknown, ready.Reason, "The services are not expected to be up."
		}
	}
	for i := range status.Services {
		status.Services[i].State = ""
	}
}

// idleSleep says why a workload with a ttl is awake, and when it will sleep.
func (f *Fleet) idleSleep(status *crds.RDEAgentStatus, w *workload, serving *session) metav1.Condition {
	say := func(reason, format string, args ...any) metav1.Condition {
		return condition(crds.ConditionIdleSleep, metav1.ConditionTrue, reason, fmt.Sprintf(format, args...))
	}
	ttl, sleeps := shortDuration(w.ttl()), "sleeps"
	if f.settings.SleepDryRun {
		sleeps = "would sleep, were this not a dry run,"
	}
	switch {
	case !f.hasPod(w) && serving == nil:
		return condition(crds.ConditionIdleSleep, metav1.ConditionUnknown, "NoAgent",
			`ttl has an effect only once an agent is connected that runs a command: warren-agent ... -- COMMAND`)
	case !f.stoppable(w):
		return condition(crds.ConditionIdleSleep, metav1.ConditionFalse, "NothingToStop",
			"ttl does nothing, because this workload has neither a pod nor a supervised command to put to sleep.")
	case f.sleepErases(w):
		return say("Blocked", "The workload would sleep after %s without use, if it could.", ttl)
	case status.Phase != crds.PhaseReady || serving.Activity == nil || serving.Activity.State == sleep.Dormant:
		return say("Enabled", "The workload %s after %s without use.", sleeps, ttl)
	case serving.Activity.IdleSince.IsZero():
		return say("InUse", "The workload is in use, or was lately: %s. It %s after %s without use.", cmp.Or(serving.Activity.Note, "connections"), sleeps, ttl)
	case f.settings.SleepDryRun && f.target(w).WouldSleep():
		return say("WouldSleep", "The workload has been idle for %s, and would be asleep were this not a dry run.", ttl)
	}
	status.SleepsAt = new(metav1.NewTime(serving.Activity.IdleSince.Add(w.ttl()).Truncate(time.Second)))
	return say("Idle", "The workload is idle, and %s at %s unless it is used.", sleeps, status.SleepsAt.UTC().Format(time.RFC3339))
}

// sleepBlocked says why a workload will not sleep, however idle it is.
func (f *Fleet) sleepBlocked(status *crds.RDEAgentStatus, w *workload, serving *session) (reason, message string) {
	switch {
	case f.sleepErases(w):
		return "NoPersistentVolume", "Sleep would erase the pod's files, because it has no persistent volume. " +
			"Add spec.storage for the files that must last, or set spec.ephemeral: true if none must."
	case w.scale.State.Overruled == w.agent.Generation:
		return "ReplicasOverruled", "Something else, such as an autoscaler or kubectl, scaled the Deployment up while it slept, or Kubernetes refused to scale it down. " +
			"It is left running until the RDEAgent's spec changes, or it is put to sleep by request."
	case status.Phase == crds.PhaseOffline:
		return "NoAgent", "Only the agent can tell whether the workload is idle, and it is not connected."
	case serving != nil && serving.Activity != nil && serving.Activity.Doubt != "":
		return "Unmeasured", serving.Activity.Doubt
	}
	return "", ""
}

// shortDuration drops the zeros at the end of 30m0s and 2h0m0s.
func shortDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
