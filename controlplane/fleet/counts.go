package fleet

import (
	"cmp"

	"github.com/warren-rde/warren/crds"
)

// Phases counts the RDEAgents in each phase. It visits every RDEAgent.
func (f *Fleet) Phases() map[crds.Phase]int {
	counts := map[crds.Phase]int{}
	for _, w := range f.byKey {
		counts[cmp.Or(w.status.Phase, crds.PhasePending)]++
	}
	return counts
}

// Ports counts the ports of the range that services hold or request, and those left to allocate.
func (f *Fleet) Ports() (used, free int) {
	for n := int(f.settings.FirstPort); n <= int(f.settings.LastPort); n++ {
		switch port := uint16(n); {
		case f.reserved(port):
		case f.holders[port] != nil, f.requesters[port] != nil:
			used++
		default:
			free++
		}
	}
	return used, free
}

// Lagging counts the RDEAgents whose status is behind their spec.
func (f *Fleet) Lagging() (n int) {
	for _, w := range f.byKey {
		if w.status.ObservedGeneration != w.agent.Generation {
			n++
		}
	}
	return n
}

// Gateways counts the gateways that are registered with any replica.
func (f *Fleet) Gateways() int { return len(f.gateways) }
