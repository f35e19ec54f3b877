package cpu

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/agent/supervise"
)

// These tests count processor time, which a busy machine does not stretch.
const work = 400 * time.Millisecond

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "burn" {
		d, _ := time.ParseDuration(os.Args[2])
		burn(d)
		return
	}
	m.Run()
}

func spent(who int) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(who, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func burn(d time.Duration) {
	for end := spent(syscall.RUSAGE_SELF) + d; spent(syscall.RUSAGE_SELF) < end; {
		continue
	}
}

func used(t *testing.T, m *Meter) time.Duration {
	t.Helper()
	d, err := m.Used()
	if err != nil || d < 0 {
		t.Fatalf("Used: %v, %v", d, err)
	}
	return d
}

// run returns what m measures, every so often, while script runs.
func run(t *testing.T, m *Meter, every time.Duration, script string) (total time.Duration) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	if d := used(t, m); d != 0 {
		t.Errorf("the first call gave %v", d)
	}
	p, err := supervise.Start([]string{"sh", "-c", script, self}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Stop(0)
	for {
		select {
		case <-p.Done():
			return total + used(t, m)
		case <-time.After(every):
			total += used(t, m)
		}
	}
}

func TestDescendantsTimeAgreesWithTheKernel(t *testing.T) {
	for _, every := range []time.Duration{time.Millisecond, 70 * time.Millisecond, time.Hour} {
		before := spent(syscall.RUSAGE_CHILDREN)
		got := run(t, &Meter{DescendantsOnly: true}, every, `"$0" burn 200ms & (for i in 1 2 3 4 5 6 7 8; do "$0" burn 25ms; done); wait`)
		if want := spent(syscall.RUSAGE_CHILDREN) - before; (got-want).Abs() > work/4 || got < work*3/4 {
			t.Errorf("every %v: measured %v of %v", every, got, want)
		}
	}
}

func TestDaemonIsCounted(t *testing.T) {
	for name, m := range map[string]*Meter{"descendants": {DescendantsOnly: true}, "all": {}} {
		got := run(t, m, time.Hour, `mkfifo done; (setsid "$0" burn 400ms >done &); cat done`)
		if got < work*3/4 {
			t.Errorf("%s measured %v of %v", name, got, work)
		}
	}
}

func TestAgentIsNotCounted(t *testing.T) {
	m := &Meter{DescendantsOnly: true}
	used(t, m)
	burn(work)
	if got := used(t, m); got > work/4 {
		t.Errorf("measured %v", got)
	}
}
