// Package workloads decides when an RDEAgent's workload sleeps and wakes, and says so in its status
// and to the gateways. It does no I/O and reads no clock. Each agent times idleness by its own
// clock, and package scaler stores the decisions.
//
// The leader announces a sleep under a new epoch. Each agent that is still idle stops admitting
// traffic and reports Dormant, which it cannot take back. The workload is asleep, and is stopped,
// only when all its agents have done so.
package workloads

import (
	"time"

	"github.com/warren-rde/warren/controlplane/sleep"
)

// State is all that is stored about a workload's sleep. The zero State is awake.
type State struct {
	Phase sleep.Phase `json:"phase,omitempty"`
	// Epoch rises each time that the workload leaves Awake or fails to wake. That makes every
	// earlier report and wake request out of date.
	Epoch uint64 `json:"epoch,omitempty"`
	// Slept is the last epoch that reached Asleep. If a managed workload's agent was Dormant by
	// then, that agent is being ended and never admits traffic again.
	Slept uint64 `json:"slept,omitempty"`
	Cause Cause  `json:"cause,omitempty"`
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

// A Cause is why a workload left Awake.
type Cause string

// The causes. Their values are stored.
const (
	Idle      Cause = "idle"
	Requested Cause = "requested"
	Suspended Cause = "suspended"
	// Ended means that the workload's command exited.
	Ended Cause = "ended"
	// FoundStopped means that someone else stopped the workload, or that the record of its sleep was lost.
	FoundStopped Cause = "found"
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
	// zero while the workload is in use.
	IdleSince time.Time `json:"idleSince,omitzero"`
	// Command says that the agent supervises a command, which it can stop and start.
	Command bool `json:"command,omitempty"`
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

// Order returns what s means for the runtime.
func (s State) Order() Order { return Order{Asleep: s.Phase == sleep.Asleep, Epoch: s.Epoch} }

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
