//go:build e2e && linux

package faults

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
)

// outlast is how long a lasting fault goes on at least: longer than a gateway's
// lease in etcd, and than a connection waits for an absent agent.
const outlast = 15 * time.Second

// A scenario does harm to a cluster under load, and undoes it. It returns which
// lanes may have had failures.
type scenario func(t *testing.T, c *cluster) (excused func(*lane) bool)

// suffer runs one scenario, after which everything must work again.
func (c *cluster) suffer(t *testing.T, name string, s scenario) {
	if t.Failed() {
		return // The cluster's state is unknown, and its logs end with the cause.
	}
	t.Run(name, func(t *testing.T) {
		load := c.startLoad(t, c.entries, c.workloads...)
		excused := s(t, c)
		c.provesControl(t, c.entries)
		load.finish(t, excused)
		if !t.Failed() {
			c.settle(t)
		}
	})
}

// newcomer adds a workload that no load goes to, and waits until it is served.
func (c *cluster) newcomer(t *testing.T, entries []entry) *workload {
	t.Helper()
	w := c.addWorkload(t, "new"+strings.ToLower(rand.Text()[:6]), must.Get(c.lab.AddHost())(t), "websocket")
	c.restartAgent(t, w)
	c.awaitService(t, entries, w)
	return w
}

// provesControl needs the API, the leader, xDS and the gateways' reports to work.
func (c *cluster) provesControl(t *testing.T, entries []entry) {
	t.Helper()
	must.Get(c.cli.WaitPhase(c.newcomer(t, entries).name, "Ready"))(t)
}

// provesAdmission moves an agent to another gateway, and finds it from all.
func (c *cluster) provesAdmission(t *testing.T, w *workload) {
	t.Helper()
	for was, tries := w.holder(), 0; w.holder() == was; tries++ {
		if tries == 30 {
			t.Fatalf("no gateway but %s admits %s", was, w.name)
		}
		c.restartAgent(t, w)
	}
	c.awaitService(t, c.entries, w)
}

// heldBy returns the workloads whose agents are on a gateway, and the others.
func (c *cluster) heldBy(g *gateway) (there, elsewhere []*workload) {
	for _, w := range c.workloads {
		if w.holder() == g.IP {
			there = append(there, w)
		} else {
			elsewhere = append(elsewhere, w)
		}
	}
	return there, elsewhere
}

// lasting returns a function that waits until a fault that begins now has lasted.
func lasting() (wait func()) {
	end := time.Now().Add(outlast)
	return func() { time.Sleep(time.Until(end)) }
}
