package workloads

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/crds"
)

// The reasons that sleep gives the Ready condition.
const (
	ReasonSleeping     = "Sleeping"
	ReasonFrozen       = crds.ReasonFrozen
	ReasonWaking       = "Waking"
	ReasonCommandEnded = "CommandEnded"
)

var causeMessages = map[Cause]string{
	Idle:          "The workload sleeps because it was idle. Any connection wakes it.",
	Requested:     "The workload sleeps because it was asked to. Any connection wakes it.",
	FrozenTooLong: "The workload was stopped because it had been frozen for the whole of stopAfter. Any connection wakes it.",
	Suspended:     "The workload is about to start again.",
	Stuck:         "The workload is about to start again, because its agent did not wake.",
	FoundStopped:  "The workload was found stopped, and is left so. Any connection wakes it.",
}

// Describe adds sleep to a status that is otherwise complete, and whose first condition is Ready.
// stored is the phase in the status that it replaces.
func (t Target) Describe(status *crds.RDEAgentStatus, stored crds.Phase) {
	ready := &status.Conditions[0]
	show := func(phase crds.Phase, reason, message string) {
		status.Phase, ready.Status, ready.Reason, ready.Message = phase, metav1.ConditionFalse, reason, message
	}
	switch {
	case meta.IsStatusConditionTrue(status.Conditions, crds.ConditionConflict), t.Suspended, !t.Managed && !t.Connected():
	case t.State.CommandEnded():
		show(crds.PhaseFailed, ReasonCommandEnded, fmt.Sprintf("The command ended (%s). The next connection starts it again; the agent's output may say more.", t.State.Note))
	case t.State.Frozen():
		show(crds.PhaseSleeping, ReasonFrozen, t.frozenMessage()+t.stillRunning(" These could not be paused, and still run: %s."))
		t.explainAbsence(status)
	case t.State.Phase == sleep.Asleep:
		show(crds.PhaseSleeping, ReasonSleeping, causeMessages[t.State.Cause]+t.stillRunning(" These left the command's process group, and still run: %s. With sleepMode: freeze, sleep would pause them."))
		t.explainAbsence(status)
	case status.Phase != crds.PhaseFailed && t.isWaking(status, stored):
		message := "The workload is waking."
		if status.Phase == crds.PhasePending {
			message += " " + ready.Message
		}
		show(crds.PhaseWaking, ReasonWaking, message)
		t.explainAbsence(status)
	}
	var reason, message string
	if t.TTL > 0 {
		idle := t.idleSleep(status)
		status.Conditions = append(status.Conditions, idle)
		if idle.Status == metav1.ConditionTrue {
			reason, message = t.whyBlocked(status.Phase)
		}
	}
	if why := t.WhyNotFreeze(); why != "" {
		reason, message = "CannotFreeze", "The workload does not sleep, because "+why+"."
	} else if t.Freeze && t.State.Overruled == t.Generation {
		reason, message = "CannotFreeze", "The engine refused to pause the "+t.Unit+", or something else started it while it slept. "+
			"It is left running until the spec changes. If the engine cannot pause, set sleepMode: stop."
	}
	if reason != "" {
		status.Conditions = append(status.Conditions, metav1.Condition{Type: crds.ConditionSleepBlocked, Status: metav1.ConditionTrue, Reason: reason, Message: message})
		status.SleepsAt = nil
	}
}

// WhyNotFreeze says why the workload cannot be frozen although it is meant to be, or returns "".
func (t Target) WhyNotFreeze() string {
	switch {
	case !t.CannotFreeze:
		return ""
	case !t.Stoppable:
		return "sleepMode is freeze, and its agent has no command to pause; start it as: warren-agent ... -- COMMAND"
	}
	return "its agent cannot freeze it; that takes Linux, and a current agent and gateway, so upgrade them or set sleepMode: stop"
}

func (t Target) frozenMessage() string {
	message := "The workload is frozen, and its processes are paused. Any connection wakes it, and so does a keystroke in an open terminal."
	if t.StopAfter > 0 && t.Serving != nil && t.Serving.Need != "" && !t.Serving.IdleSince.IsZero() {
		message += fmt.Sprintf(" It is stopped at %s unless it is used.", t.Serving.IdleSince.Add(t.StopAfter).UTC().Format(time.RFC3339))
	}
	return message
}

// stillRunning formats the processes that sleep has left running, or returns "" if there are none.
func (t Target) stillRunning(format string) string {
	if t.Serving == nil || t.Serving.Running == "" {
		return ""
	}
	return fmt.Sprintf(format, t.Serving.Running)
}

// isWaking reports whether the workload has been woken and none of its services is up yet.
func (t Target) isWaking(status *crds.RDEAgentStatus, stored crds.Phase) bool {
	switch {
	case t.State.Phase == sleep.Waking:
		return true
	case t.State.LastSleep() == 0:
		return false
	case t.State.Phase == sleep.Announced:
		return stored == crds.PhaseWaking
	case status.Phase != crds.PhaseReady:
		return stored == crds.PhaseWaking || stored == crds.PhaseSleeping
	}
	return t.Serving != nil && t.Serving.State != Dormant && len(t.Serving.Starting) >= len(status.Services)
}

// explainAbsence keeps an agent or a service that sleep has stopped from looking like a fault.
func (t Target) explainAbsence(status *crds.RDEAgentStatus) {
	reason := status.Conditions[0].Reason
	for i := range status.Conditions {
		switch c := &status.Conditions[i]; {
		case c.Type == crds.ConditionAgentConnected && c.Status != metav1.ConditionTrue:
			c.Reason, c.Message = reason, "The agent is in the "+t.Unit+", which is not running."
		case c.Type == crds.ConditionServicesListening:
			c.Status, c.Reason, c.Message = metav1.ConditionUnknown, reason, "The services are not expected to be up."
		}
	}
	for i := range status.Services {
		status.Services[i].State = ""
	}
}

// idleSleep says why a workload with a ttl is awake. If the workload is idle, it also sets SleepsAt.
func (t Target) idleSleep(status *crds.RDEAgentStatus) metav1.Condition {
	condition := func(state metav1.ConditionStatus, reason, format string, args ...any) metav1.Condition {
		return metav1.Condition{Type: crds.ConditionIdleSleep, Status: state, Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	ttl, sleeps := shortDuration(t.TTL), "sleeps"
	if t.DryRun {
		sleeps = "would sleep, were this not a dry run,"
	}
	switch {
	case !t.Managed && !t.Connected():
		return condition(metav1.ConditionUnknown, "NoAgent", "ttl has an effect only once an agent is connected that runs a command: warren-agent ... -- COMMAND")
	case !t.Stoppable:
		return condition(metav1.ConditionFalse, "NothingToStop", "ttl does nothing, because this workload has neither a pod nor a supervised command to put to sleep.")
	case t.ErasesFiles, t.CannotFreeze:
		return condition(metav1.ConditionTrue, "Blocked", "The workload would sleep after %s without use, if it could.", ttl)
	case status.Phase != crds.PhaseReady || t.Serving == nil || t.Serving.State == Dormant:
		return condition(metav1.ConditionTrue, "Enabled", "The workload %s after %s without use.", sleeps, ttl)
	case t.Serving.IdleSince.IsZero():
		return condition(metav1.ConditionTrue, "InUse", "The workload is in use, or was lately: %s. It %s after %s without use.", cmp.Or(t.Serving.Note, "connections"), sleeps, ttl)
	case t.DryRun && t.wouldSleep():
		return condition(metav1.ConditionTrue, "WouldSleep", "The workload has been idle for %s, and would be asleep were this not a dry run.", ttl)
	}
	status.SleepsAt = new(metav1.NewTime(t.Serving.IdleSince.Add(t.TTL).Truncate(time.Second)))
	return condition(metav1.ConditionTrue, "Idle", "The workload is idle, and %s at %s unless it is used.", sleeps, status.SleepsAt.UTC().Format(time.RFC3339))
}

// whyBlocked says why a workload will not sleep, however idle it is.
func (t Target) whyBlocked(phase crds.Phase) (reason, message string) {
	switch {
	case t.ErasesFiles:
		return "NoPersistentVolume", "Sleep would erase the " + t.Unit + "'s files, because it has no persistent volume. " +
			"Add spec.storage for the files that must last, or set spec.ephemeral: true if none must."
	case t.State.Overruled == t.Generation:
		return "ReplicasOverruled", "Something else, such as an autoscaler or kubectl, scaled the Deployment up while it slept, or Kubernetes refused to scale it down. " +
			"It is left running until the RDEAgent's spec changes, or it is put to sleep by request."
	case phase == crds.PhaseOffline:
		return "NoAgent", "Only the agent can tell whether the workload is idle, and it is not connected."
	case t.Serving != nil && t.Serving.Doubt != "":
		return "Unmeasured", t.Serving.Doubt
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
