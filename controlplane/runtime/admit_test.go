package runtime

import (
	"testing"

	"github.com/warren-rde/warren/crds"
)

func TestAsksForRebuild(t *testing.T) {
	const future = "2999-01-01T00:00:00Z/a" // The clock has been set back since.
	agent := new(crds.RDEAgent)
	agent.Annotations = map[string]string{RebuildAnnotation: future}
	RequestRebuild(agent)
	next := agent.Annotations[RebuildAnnotation]
	for _, c := range []struct {
		value, madeFor string
		want           bool
	}{
		{next, future, true}, {future, next, false}, {next, next, false}, {next, "", true}, {"", next, false},
		{"1", "2", true}, {"1", next, true}, {next, "1", true},
	} {
		if got := AsksForRebuild(c.value, c.madeFor); got != c.want {
			t.Errorf("AsksForRebuild(%q, %q) = %v, want %v", c.value, c.madeFor, got, c.want)
		}
	}
}
