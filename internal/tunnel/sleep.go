package tunnel

import "time"

// A SleepOrder tells an agent when its workload counts as idle, and which step of sleep or wake to
// take.
type SleepOrder struct {
	// Step is empty while the gateway has nothing new to say.
	Step SleepStep `json:"step,omitempty"`
	// Epoch rises each time that the workload is to sleep, and Slept is the last
	// one in which it was stopped.
	Epoch uint64 `json:"epoch,omitempty"`
	Slept uint64 `json:"slept,omitempty"`
	// With StepAsk, Now skips the idle time. With StepSleep, it skips the agent's agreement.
	Now bool `json:"now,omitempty"`
	// InUse, with StepAsk, says that the gateway knows of a connection that counts.
	InUse bool `json:"inUse,omitempty"`
	// Freeze, with StepAsk or StepSleep, says that this sleep pauses the processes instead of ending them.
	Freeze bool `json:"freeze,omitempty"`

	// Pod says that a runtime runs the agent with the workload, so that a stop ends the agent too.
	Pod bool `json:"pod,omitempty"`
	// IdleMillis is the RDEAgent's ttl. Zero means never.
	IdleMillis int64 `json:"idleMillis,omitempty"`
	// QuietBelow is in bytes a minute, and BusyAbove in thousandths of a core. Zero
	// means unset.
	QuietBelow int64 `json:"quietBelow,omitempty"`
	BusyAbove  int64 `json:"busyAbove,omitempty"`
	// StartMillis is how long services are waited for after a start.
	StartMillis int64 `json:"startMillis,omitempty"`
	// Warn says that idleness will end the workload's processes, so that terminals are to be warned.
	Warn bool `json:"warn,omitempty"`
	// StopAfterMillis is how long the workload may stay frozen. Zero means for ever.
	StopAfterMillis int64 `json:"stopAfterMillis,omitempty"`
}

// TTL returns IdleMillis as a duration.
func (o SleepOrder) TTL() time.Duration { return time.Duration(o.IdleMillis) * time.Millisecond }

// StopAfter returns StopAfterMillis as a duration.
func (o SleepOrder) StopAfter() time.Duration {
	return time.Duration(o.StopAfterMillis) * time.Millisecond
}

// A SleepStep is what an order asks for.
type SleepStep string

// The steps.
const (
	// StepAsk says that the gateway opens no more streams. The agent turns dormant if it is still
	// idle.
	StepAsk SleepStep = "ask"
	// StepSleep stops or freezes the command.
	StepSleep SleepStep = "sleep"
	// StepWake starts or thaws the command, and has the agent take streams.
	StepWake SleepStep = "wake"
)

// SleepProgress records how far an agent has followed its orders.
type SleepProgress struct {
	// Epoch is the epoch of the last order that the agent acted on.
	Epoch   uint64
	Dormant bool
	// Served says that the agent has had a StepWake since it started.
	Served bool
}

// StepFor returns the step that an agent is to take, or "". An order may be a repetition, or come
// from a gateway that is behind the one before. Epochs also start again if etcd loses its data, so
// an agent that is awake follows a StepWake of an earlier epoch.
func (o SleepOrder) StepFor(agent SleepProgress) SleepStep {
	newEpoch := o.Epoch != agent.Epoch
	switch {
	case o.Epoch < agent.Epoch && (agent.Dormant || o.Step != StepWake):
		// The order is out of date.
	case agent.Dormant && o.Pod && agent.Epoch <= o.Slept:
		// This pod is being ended, whatever becomes of the workload.
	case o.Pod && !agent.Served && o.Step != StepWake:
		// This pod may be the successor of the one that the order is for.
	case o.Step == StepAsk && newEpoch,
		o.Step == StepSleep && (agent.Dormant || newEpoch && (o.Now || o.Pod)),
		o.Step == StepWake && (agent.Dormant || newEpoch):
		return o.Step
	}
	return ""
}

// A SleepReport is what an agent knows of its workload's use. It holds no time of
// day, so the agent's clock does not matter.
type SleepReport struct {
	// Epoch is that of the last order that the agent acted on.
	Epoch uint64     `json:"epoch,omitempty"`
	State SleepState `json:"state"`
	// Note tells people why the workload is busy, or how its command ended.
	Note string `json:"note,omitempty"`
	// IdleMillis is how long the workload had been idle, or frozen, when the report was sent.
	IdleMillis int64 `json:"idleMillis,omitempty"`
	// Doubt says why the agent cannot tell whether the workload is idle.
	Doubt string `json:"doubt,omitempty"`
	// Command says that the agent runs a command, and can stop it.
	Command bool `json:"command,omitempty"`
	// CanFreeze says that the agent follows orders to freeze.
	CanFreeze bool `json:"canFreeze,omitempty"`
	// Freeze is set in the state Dormant, if the sleep is a freeze.
	Freeze FreezeState `json:"freeze,omitempty"`
	// Running names the command's processes that sleep has neither ended nor paused.
	Running string `json:"running,omitempty"`
	// Starting says that services are still waited for, except those in Started.
	Starting bool     `json:"starting,omitempty"`
	Started  []string `json:"started,omitempty"`
}

// A SleepState is an agent's view of its workload. An unknown one means Busy.
type SleepState string

// The states.
const (
	Busy SleepState = "busy"
	Idle SleepState = "idle"
	// Due means idle for the whole of the ttl.
	Due SleepState = "due"
	// Dormant means that the agent has agreed to sleep, and takes no streams.
	Dormant SleepState = "dormant"
	// Exited means that the command has ended by itself.
	Exited SleepState = "exited"
)

// A FreezeState is what a frozen workload needs. An unknown one means Paused.
type FreezeState string

// The states of a freeze.
const (
	// Paused needs nothing.
	Paused FreezeState = "paused"
	// Thawed asks the runtime to let the workload run, so that it can answer an open connection.
	Thawed FreezeState = "thawed"
	// Wanted asks for a wake, because an open connection has been used.
	Wanted FreezeState = "wanted"
	// Expired asks for a stop, because stopAfter has passed or the command has ended.
	Expired FreezeState = "expired"
)
