// Package workloads decides when an RDEAgent's workload sleeps and wakes, and says so in its status
// and to the gateways. It does no I/O and reads no clock. Each agent times idleness by its own
// clock, and package scaler stores the decisions.
//
// The leader announces a sleep under a new epoch. Each agent that is still idle stops admitting
// traffic and reports Dormant, which it cannot take back. The workload is asleep, and is stopped,
// only when all its agents have done so.
//
// A freeze takes the same steps, but the agent stays up. It then reports what the frozen workload needs.
package workloads

import (
	"slices"
	"time"

	"github.com/warren-rde/warren/controlplane/sleep"
)

// State is all that is stored about a workload's sleep. The zero State is awake.
type State struct {
	Phase sleep.Phase `json:"phase,omitempty"`
	// Epoch rises each time that the workload leaves Awake or fails to wake. That makes every
	// earlier report and wake request out of date.
	Epoch uint64 `json:"epoch,omitempty"`
	// Slept is the last epoch in which the workload was stopped. If a managed workload's agent was
	// Dormant by then, that agent is being ended and never admits traffic again.
	Slept uint64 `json:"slept,omitempty"`
	// Froze is the last epoch in which the workload was frozen.
	Froze uint64 `json:"froze,omitempty"`
	// Freeze says that the sleep of this epoch is a freeze. It is chosen with the announcement, so
	// that no agent's agreement to a freeze is taken for one to a stop.
	Freeze bool  `json:"freeze,omitempty"`
	Cause  Cause `json:"cause,omitempty"`
	// Note says how the workload's command ended, or why an announcement was withdrawn.
	Note string `json:"note,omitempty"`
	// Overruled is the RDEAgent's generation when someone else last started the workload. The
	// workload does not sleep for idleness until the generation changes or a user puts it to sleep.
	Overruled int64 `json:"overruled,omitempty"`
}

// NoAnswer is the Note of an announcement that timed out.
const NoAnswer = "its agent did not answer"

// CommandEnded reports whether the workload is stopped because its command has exited.
func (s State) CommandEnded() bool { return s.Phase == sleep.Asleep && s.Cause == Ended }

// Frozen reports whether the workload is asleep with its processes paused.
func (s State) Frozen() bool { return s.Phase == sleep.Asleep && s.Freeze }

// LastSleep returns the last epoch in which the workload was stopped or frozen.
func (s State) LastSleep() uint64 { return max(s.Slept, s.Froze) }

// A Cause is why a workload left Awake.
type Cause string

// The causes. Their values are stored.
const (
	Idle      Cause = "idle"
	Requested Cause = "requested"
	Suspended Cause = "suspended"
	// Ended means that the workload's command exited.
	Ended Cause = "ended"
	// FrozenTooLong means that the workload was frozen for the whole of stopAfter.
	FrozenTooLong Cause = "expired"
	// FoundStopped means that someone else stopped the workload, or that the record of its sleep was lost.
	FoundStopped Cause = "found"
	// Stuck means that the workload's agent stayed Dormant after a wake. It is started again at once.
	Stuck Cause = "stuck"
)

// Activity is the state of a workload as its agent sees it.
type Activity string

// The activities. Their values are stored.
const (
	// Active means in use, or idle for less than the ttl.
	Active Activity = ""
	// Due means idle for the whole ttl.
	Due Activity = "due"
	// Dormant means that the agent has agreed to sleep, and admits no traffic.
	Dormant Activity = "dormant"
	// Exited means that the agent's command has ended.
	Exited Activity = "exited"
)

// A Need is what the agent of a frozen workload asks for.
type Need string

// The needs. Their values are stored.
const (
	NeedsNothing Need = "nothing"
	// NeedsThaw means that the workload has to run for a moment, to answer an open connection.
	NeedsThaw Need = "thaw"
	// NeedsWake means that an open connection has been used.
	NeedsWake Need = "wake"
	// NeedsStop means that stopAfter has passed by the agent's clock, or that the command has ended.
	NeedsStop Need = "stop"
)

// A Report is what an agent says about its workload's use. It is stored with the agent's session.
type Report struct {
	// Epoch is the last one that the agent has acted on.
	Epoch uint64   `json:"epoch,omitempty"`
	State Activity `json:"state,omitempty"`
	// Note says why the workload is Active, or how its command Exited.
	Note string `json:"note,omitempty"`
	// Doubt says why the agent cannot tell whether the workload is idle.
	Doubt string `json:"doubt,omitempty"`
	// IdleSince is by the clock of the replica that stored it, so it is only shown to people. It is
	// zero while the workload is in use. For a frozen workload it is when the freeze began.
	IdleSince time.Time `json:"idleSince,omitzero"`
	// Command says that the agent supervises a command, which it can stop and start.
	Command bool `json:"command,omitempty"`
	// CanFreeze says that the agent, and its gateway, follow orders to freeze.
	CanFreeze bool `json:"canFreeze,omitempty"`
	// Need is set if the agent is Dormant for a freeze.
	Need Need `json:"need,omitempty"`
	// Running names the command's processes that sleep has neither ended nor paused.
	Running string `json:"running,omitempty"`
	// Starting lists the services that are expected to accept connections soon.
	Starting []string `json:"starting,omitempty"`
}

// An Order tells the runtime whether a workload is to run.
type Order struct {
	Asleep bool
	// Freeze, with Asleep, pauses the workload's processes instead of ending them. Its agent runs on.
	Freeze bool
	// Thaw, with Freeze, lets the processes run for a moment, to answer an open connection.
	Thaw  bool
	Epoch uint64
}

// Order returns what s and the agents' reports mean for the runtime.
func (s State) Order(reports ...Report) Order {
	order := Order{Asleep: s.Phase == sleep.Asleep, Freeze: s.Frozen(), Epoch: s.Epoch}
	order.Thaw = order.Freeze && (s.needs(reports, NeedsThaw) || s.needs(reports, NeedsWake))
	return order
}

// needs reports whether any agent has this Need in the present epoch.
func (s State) needs(reports []Report, need Need) bool {
	return slices.ContainsFunc(reports, func(r Report) bool { return r.Epoch == s.Epoch && r.Need == need })
}

// An Observation is the runtime's answer to the Order of an epoch.
type Observation struct {
	Epoch   uint64
	Finding Finding
}

// A Finding compares what runs with the Order.
type Finding int

// The findings.
const (
	// NoFinding means that there is nothing to tell yet.
	NoFinding Finding = iota
	// Stopped means that the order to sleep has taken effect: all that ran is gone or terminating.
	Stopped
	// StartedElsewhere means that someone else has started a workload that was put to sleep.
	StartedElsewhere
	// NeverStopped means that the Dormant agent may still be running, because the stop was refused
	// or someone undid it at once.
	NeverStopped
	// StoppedElsewhere means that a workload that should be awake was found stopped.
	StoppedElsewhere
	// Frozen means that an order to freeze has taken effect. If there was no process to pause, the
	// finding is Stopped, and if the pause was refused it is NeverStopped.
	Frozen
)
