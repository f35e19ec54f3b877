package output

import "github.com/warren-rde/warren/crds"

// Phase returns an RDEAgent's phase, but tells a frozen workload from one that sleep has stopped.
func Phase(agent *crds.RDEAgent) string {
	if agent.Status.Frozen() {
		return crds.ReasonFrozen
	}
	return string(agent.Status.Phase)
}
