// Package sleep holds the phases that everything goes through when Warren puts it to sleep.
//
// Sleep takes two steps. The leader first announces it. Those who admit traffic then either refuse,
// or agree and hold new connections back. The leader stops the workload only when all have agreed,
// so when in doubt nothing sleeps.
//
// Package workloads applies these phases to RDEAgents, whose agents report on their use. Package
// services applies them to annotated Kubernetes Services, for which the node daemons report. Both
// write replica counts through package replicas.
package sleep

// A Phase is a step in the cycle of sleep. New connections are held in every phase but Awake.
type Phase string

// The phases, in the order of the cycle. Their names are stored. Awake is the zero Phase, so that a
// workload with no stored state is awake.
const (
	Awake     Phase = ""
	Announced Phase = "announced"
	Asleep    Phase = "asleep"
	Waking    Phase = "waking"
)

const awakeName = "awake"

// String returns the phase's name, as etcd and metrics have it.
func (p Phase) String() string {
	if p == Awake {
		return awakeName
	}
	return string(p)
}

// MarshalText returns the phase's name.
func (p Phase) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a phase's name.
func (p *Phase) UnmarshalText(name []byte) error {
	*p = Phase(name)
	if *p == awakeName {
		*p = Awake
	}
	return nil
}

// Transition names a change of phase for metrics: the new phase, or "cancelled" if an
// announcement was withdrawn.
func Transition(from, to Phase) string {
	if from == Announced && to == Awake {
		return "cancelled"
	}
	return to.String()
}

// Transitions returns every name that Transition can return.
func Transitions() []string {
	return []string{Announced.String(), Transition(Announced, Awake), Asleep.String(), Waking.String(), Awake.String()}
}
