package runtime

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
)

// A fake is a Runtime and a Fleet with one workload. It records the calls that it gets.
type fake struct {
	External
	workload           Workload
	invalid, unmanaged bool
	finding            workloads.Finding
	status             Status
	warning            *Problem
	ensureErr          error

	calls []string
}

func (f *fake) record(call string) { f.calls = append(f.calls, call) }

func (f *fake) Traits(*crds.RDEAgent) Traits { return Traits{Managed: !f.unmanaged, Unit: "box"} }

func (f *fake) Start(context.Context, Workload) (workloads.Finding, error) {
	f.record("start")
	return f.finding, nil
}

func (f *fake) Stop(context.Context, Workload) (workloads.Finding, error) {
	f.record("stop")
	return f.finding, nil
}

func (f *fake) Ensure(_ context.Context, w Workload) (*Problem, error) {
	f.record(map[bool]string{false: "ensure", true: "ensure barred"}[w.Barred])
	return f.warning, f.ensureErr
}

func (f *fake) Status(context.Context, *crds.RDEAgent) (Status, error) {
	f.record("status")
	return f.status, nil
}

func (f *fake) Delete(context.Context, types.NamespacedName) error {
	f.record("delete")
	return nil
}

type fakeFleet struct{ *fake }

func (f fakeFleet) Workload(types.NamespacedName) (Workload, bool) { return f.workload, !f.invalid }
func (f fakeFleet) Watch(func(types.NamespacedName))               {}
func (f fakeFleet) Observe(types.UID, workloads.Observation)       {}

func (f *fake) report(_ types.UID, _ string, c *metav1.Condition) {
	if c == nil {
		f.record("no condition")
	} else {
		f.record(fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message))
	}
}

func TestReconcile(t *testing.T) {
	const ready, asleep = "True Running: The box is ready.", "False Stopped: The workload is asleep."
	conflict := func(f *fake) { f.workload.Agent.Status.Conditions[0].Type = crds.ConditionConflict }
	for name, c := range map[string]struct {
		arrange func(*fake)
		want    string
	}{
		"awake":             {func(*fake) {}, "start, ensure, status, " + ready},
		"run by hand":       {func(f *fake) { f.unmanaged = true }, "start, ensure, status, no condition"},
		"deleted":           {func(f *fake) { f.workload.Agent = nil }, "delete"},
		"invalid":           {func(f *fake) { f.invalid = true }, ""},
		"asleep":            {func(f *fake) { f.workload.Order.Asleep = true }, "stop, ensure, " + asleep},
		"stopped elsewhere": {func(f *fake) { f.finding = workloads.StoppedElsewhere }, "start, ensure, " + asleep},
		"started elsewhere": {func(f *fake) { f.workload.Order.Asleep, f.finding = true, workloads.StartedElsewhere }, "stop, ensure, status, " + ready},
		"suspended":         {func(f *fake) { f.workload.Agent.Spec.Suspended = true }, "stop, ensure barred, False Stopped: The RDEAgent is suspended."},
		"no status yet":     {func(f *fake) { f.workload.Agent.Status.Conditions = nil }, "status, ensure barred, False Starting: The box is being created."},
		"conflict":          {conflict, "status, stop, ensure barred, False Stopped: No box starts while an older RDEAgent has the same owner and name."},
		"late conflict":     {func(f *fake) { conflict(f); f.status.Running = true }, "status, start, ensure, status, " + ready},
		"not ready":         {func(f *fake) { f.status.NotReady = Problemf(ReasonCrashLoop, "It exits") }, "start, ensure, status, False CrashLoop: It exits., recheck"},
		"warning":           {func(f *fake) { f.warning = Problemf(ReasonVolumeUnchanged, "Small") }, "start, ensure, status, True VolumeUnchanged: Small., recheck"},
		"problem":           {func(f *fake) { f.ensureErr = Problemf(ReasonRejected, "No") }, "start, ensure, False Rejected: No., recheck"},
		"other error":       {func(f *fake) { f.ensureErr = errors.New("timeout") }, "start, ensure, timeout"},
	} {
		f := &fake{workload: Workload{Agent: new(crds.RDEAgent)}}
		f.workload.Agent.Status.Conditions = []metav1.Condition{{Type: crds.ConditionReady, Status: metav1.ConditionTrue}}
		c.arrange(f)
		again, err := reconciler{f, fakeFleet{f}, Term{Report: f.report}}.reconcile(t.Context(), types.NamespacedName{})
		if again > 0 {
			f.record("recheck")
		}
		if err != nil {
			f.record(err.Error())
		}
		if got := strings.Join(f.calls, ", "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// A watched fake finds a leftover in each of two namespaces, and passes on what is deleted.
type watched struct {
	External
	deleted chan types.NamespacedName
}

func (watched) Watch(ctx context.Context, _ Term, changed func(types.NamespacedName), reconcile func(context.Context)) error {
	changed(types.NamespacedName{Namespace: "other", Name: "leftover"})
	changed(types.NamespacedName{Namespace: "served", Name: "leftover"})
	reconcile(ctx)
	return ctx.Err()
}

func (w watched) Delete(_ context.Context, name types.NamespacedName) error {
	w.deleted <- name
	return nil
}

func TestLeftoversOfServedNamespacesAreDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		r := watched{deleted: make(chan types.NamespacedName, 2)}
		must.Do(t, Reconcile(ctx, r, fakeFleet{new(fake)}, Term{Namespaces: []string{"served"}, Metrics: NewMetrics(nil)}))
		if len(r.deleted) != 1 || (<-r.deleted).Namespace != "served" {
			t.Error("only the leftover in the served namespace should have been deleted")
		}
	})
}

// A failing fake loses its watch after a while.
type failing struct{ External }

func (failing) Watch(ctx context.Context, _ Term, _ func(types.NamespacedName), reconcile func(context.Context)) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	reconcile(ctx)
	return ctx.Err()
}

func TestFailedWatchEndsTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if err := Reconcile(t.Context(), failing{}, fakeFleet{new(fake)}, Term{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the watch's error", err)
		}
	})
}
