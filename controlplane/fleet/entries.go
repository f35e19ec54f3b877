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
	// Stoppable says that sleep has a pod or a command to stop.
	Pod, Stoppable bool
}

// Entries returns those that keep accepts, in no order. It gives keep only the fields up to Services.
func (f *Fleet) Entries(keep func(Entry) bool) (entries []Entry) {
	for _, w := range f.byKey {
		if e := (Entry{Agent: w.agent, Identity: w.identity, Services: w.services}); keep(e) {
			e.Status, e.Pod, e.Stoppable = new(w.status), f.hasPod(w), f.stoppable(w)
			entries = append(entries, e)
		}
	}
	return entries
}
