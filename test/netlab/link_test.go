//go:build linux

package netlab

import (
	"testing"
	"time"
)

func TestBottleneck(t *testing.T) {
	// A frame of 1,250 bytes takes a millisecond.
	wire := bottleneck{Link: Link{Rate: 10e6, Delay: 50 * time.Millisecond, Queue: 2 * time.Millisecond}}
	start := time.Now()
	const dropped = -1
	for i, want := range []struct{ sent, arrives time.Duration }{
		{0, 51}, {0, 52}, {0, 53}, {0, dropped}, // A burst fills the queue.
		{1, 54}, {1, dropped}, // Each frame that leaves makes room for one.
		{100, 151}, {100, 152}, // Idle time earns no credit.
	} {
		got := time.Duration(dropped)
		if arrival, ok := wire.admit(start.Add(want.sent*time.Millisecond), 1250); ok {
			got = arrival.Sub(start) / time.Millisecond
		}
		if got != want.arrives {
			t.Errorf("frame %d arrives at %d ms, want %d", i, got, want.arrives)
		}
	}
}

func TestRefusesTheMachinesNamespace(t *testing.T) {
	if Isolated() {
		t.Skip("this machine has no network at all")
	}
	if lab, err := New(); err == nil {
		t.Errorf("made a lab outside a new namespace; closing it: %v", lab.Close())
	}
}
