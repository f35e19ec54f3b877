package fleet

import "github.com/warren-rde/warren/crds"

// An Entry is an RDEAgent as it was at one moment. Nothing that it points to ever
// changes, so it can be read while the Fleet goes on.
type Entry struct {
	Agent    *crds.RDEAgent
	Identity string
	// Services are the effective ones, and none if the spec is invalid.
	Services []crds.Service

	Status *crds.RDEAgentStatus
	// Managed says that the runtime runs the workload, and Stoppable that sleep has something to stop.
	Managed, Stoppable bool
}

// Entries returns the RDEAgents that keep accepts, in no order. keep sees only Agent, Identity and
// Services.
func (f *Fleet) Entries(keep func(Entry) bool) (entries []Entry) {
	for _, w := range f.byKey {
		if e := (Entry{Agent: w.agent, Identity: w.identity, Services: w.services}); keep(e) {
			e.Status, e.Managed, e.Stoppable = new(w.status), w.traits.Managed, w.stoppable()
			entries = append(entries, e)
		}
	}
	return entries
}
