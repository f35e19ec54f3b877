package fleet

import (
	"testing"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/setup"
)

func TestSetUp(t *testing.T) {
	w := newWorld(t, settings())
	w.put("plain", web("web"))
	w.want("plain", crds.ConditionSetUp, "/")

	w.putSpec("a", crds.RDEAgentSpec{Owner: "alice", Services: []crds.Service{web("web")}, Setup: &crds.Setup{}})
	change := w.connect("a", "s", "box")
	w.want("a", crds.ConditionSetUp, "Unknown/NotReported")
	report := func(status setup.Status) {
		session := *change.Session
		session.Setup, change.Session = &status, &session
		w.apply(change)
	}
	report(setup.Status{State: setup.Failed, Message: "postCreateCommand failed"})
	w.want("a", crds.ConditionSetUp, "False/Failed", "postCreateCommand")
	w.wantPhase("a", crds.PhaseReady)
	report(setup.Status{State: setup.Done})
	w.want("a", crds.ConditionSetUp, "True/Done")

	rebuilt := w.agents["a"]
	rebuilt.Agent = rebuilt.Agent.DeepCopy()
	rebuilt.Agent.Annotations = map[string]string{runtime.RebuildAnnotation: "2"}
	w.apply(rebuilt)
	if !w.fleet.StatusLags(rebuilt.Modified) {
		t.Error("the old container's status passes for the new one's")
	}
	w.want("a", crds.ConditionSetUp, "Unknown/NotReported")
	if got := w.status("a").ObservedRebuild; got != "2" {
		t.Errorf("the status describes the rebuild %q", got)
	}
	report(setup.Status{State: setup.NeedsKey, Rebuild: "2"})
	w.want("a", crds.ConditionSetUp, "False/NeedsKey")
	w.disconnect("s")
	w.want("a", crds.ConditionSetUp, "Unknown/NotReported")
}
