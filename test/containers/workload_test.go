//go:build e2e && linux

package containers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/engine"
)

// A workload is an RDEAgent whose containers a test looks at through the engine's own command.
// Tests share the engine, so its name is unique among them.
type workload struct {
	*site
	t    *testing.T
	name string
}

// waits is a command that ends as soon as it is asked to.
const waits = `trap exit TERM; sleep 3600 & wait`

func (s *site) workload(t *testing.T, name string) workload { return workload{s, t, name} }

// manifest takes a spec in YAML's flow style, in which IMAGE stands for BusyBox and WAITS for waits.
func (w workload) manifest(spec string) string {
	spec = strings.NewReplacer("IMAGE", `"`+engine.BusyBox+`"`, "WAITS", waits, "\t", " ").Replace(spec)
	const services = "services: [{name: web, port: 8000, protocol: HTTP, access: public}]"
	return fmt.Sprintf("apiVersion: frp.byai.io/v1beta1\nkind: RDEAgent\nmetadata: {name: %s}\nspec: {owner: alice, %s, %s}\n", w.name, services, spec)
}

func (w workload) apply(spec string) workload {
	w.t.Helper()
	must.Do(w.t, w.CLI.Apply(w.manifest(spec)))
	return w
}

func (w workload) warren(verb string, args ...string) string {
	w.t.Helper()
	return must.Get(w.CLI.Output(append([]string{verb, w.name}, args...)...))(w.t)
}

func (w workload) awaitPhase(phase string) { //nolint:unparam // Each call reads better with its phase.
	w.t.Helper()
	reached := func(a rig.RDEAgent) bool {
		return a.Observed() && (a.Status.Phase == phase || a.Status.Phase == "Failed")
	}
	if a := must.Get(w.WaitStatus(w.name, reached))(w.t); a.Status.Phase != phase {
		log, _ := w.CLI.Output("logs", w.name, "-c", "warren-agent") // There may be none.
		w.t.Fatalf("%s has failed: %s\n%s", w.name, a.Condition("Ready").Message, log)
	}
}

// awaitCondition waits for a condition's reason, or with "" for its absence, and returns its message.
func (w workload) awaitCondition(kind, reason string) string {
	w.t.Helper()
	return must.Get(w.WaitStatus(w.name, func(a rig.RDEAgent) bool { return a.Condition(kind).Reason == reason }))(w.t).Condition(kind).Message
}

// objects lists the IDs or names of the workload's containers, volumes or networks.
func (w workload) objects(list ...string) []string {
	w.t.Helper()
	return strings.Fields(must.Get(eng.Output(append(list, "-q", "--filter", "label=frp.byai.io/rdeagent="+w.name)...))(w.t))
}

// id returns a container's ID, or "" if there is none.
func (w workload) id(container string) string {
	w.t.Helper()
	return strings.Join(w.objects("ps", "-a", "--no-trunc", "--filter", "label=frp.byai.io/name="+container), " ")
}

func (w workload) inspect(container, format string) string {
	w.t.Helper()
	return must.Get(eng.Output("inspect", "--format", format, w.id(container)))(w.t)
}

func (w workload) try(container, script string) (string, error) {
	return eng.Output("exec", w.id(container), "sh", "-ec", script)
}

// sh runs a script in the workload's own container.
func (w workload) sh(script string) string {
	w.t.Helper()
	return must.Get(w.try("workload", script))(w.t)
}

// await waits until get returns want.
func (w workload) await(what, want string, get func() string) {
	w.t.Helper()
	eventually(w.t, func() error {
		if got := get(); got != want {
			return fmt.Errorf("%s is %q, want %q", what, got, want)
		}
		return nil
	})
}

func (w workload) awaitOutput(container, script, want string) { //nolint:unparam // It names a container as its neighbours do.
	w.t.Helper()
	w.await("the output of "+script, want, func() string {
		out, err := w.try(container, script)
		if err != nil {
			return err.Error()
		}
		return out
	})
}

func (w workload) awaitState(container, want string) {
	w.t.Helper()
	w.await("the state of "+container, want, func() string { return w.inspect(container, "{{.State.Status}}") })
}

func (w workload) expectIn(what, got string, want ...string) {
	w.t.Helper()
	for _, part := range want {
		if !strings.Contains(got, part) {
			w.t.Errorf("%s lacks %q:\n%s", what, part, got)
		}
	}
}
