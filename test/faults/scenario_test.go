//go:build e2e && linux

package faults

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
)

// minFaultDuration is longer than a gateway's lease in etcd, and longer than a connection waits for
// an absent agent.
const minFaultDuration = 15 * time.Second

// A scenario injects a fault into a cluster under load, and undoes it. It returns which flows may
// have had failures.
type scenario func(t *testing.T, c *cluster) (mayFail func(*flow) bool)

// runScenario runs one scenario, after which everything must work again.
func (c *cluster) runScenario(t *testing.T, name string, s scenario) {
	if t.Failed() {
		return // The cluster's state is unknown, and its logs end with the cause.
	}
	t.Run(name, func(t *testing.T) {
		load := c.startLoad(t, c.entries, c.workloads...)
		mayFail := s(t, c)
		c.checkControlPlane(t, c.entries)
		load.finish(t, mayFail)
		if !t.Failed() {
			c.awaitSteadyState(t)
		}
	})
}

// addServedWorkload adds a workload that no load goes to, and waits until it is served.
func (c *cluster) addServedWorkload(t *testing.T, entries []entry) *workload {
	t.Helper()
	w := c.addWorkload(t, "new"+strings.ToLower(rand.Text()[:6]), must.Get(c.lab.AddHost())(t), "websocket")
	c.restartAgent(t, w)
	c.awaitService(t, entries, w)
	return w
}

// checkControlPlane needs the API, the leader, xDS and the gateways' reports to work.
func (c *cluster) checkControlPlane(t *testing.T, entries []entry) {
	t.Helper()
	must.Get(c.cli.WaitPhase(c.addServedWorkload(t, entries).name, "Ready"))(t)
}

// checkAgentAdmission moves an agent to another gateway, and checks that every entry reaches it.
func (c *cluster) checkAgentAdmission(t *testing.T, w *workload) {
	t.Helper()
	for was, tries := w.holder(), 0; w.holder() == was; tries++ {
		if tries == 30 {
			t.Fatalf("no gateway but %s admits %s", was, w.name)
		}
		c.restartAgent(t, w)
	}
	c.awaitService(t, c.entries, w)
}

// splitByGateway returns the workloads whose agents are on a gateway, and the others.
func (c *cluster) splitByGateway(g *gateway) (there, elsewhere []*workload) {
	for _, w := range c.workloads {
		if w.holder() == g.IP {
			there = append(there, w)
		} else {
			elsewhere = append(elsewhere, w)
		}
	}
	return there, elsewhere
}

// startFaultTimer returns a function that waits until minFaultDuration has passed since this call.
func startFaultTimer() (wait func()) {
	end := time.Now().Add(minFaultDuration)
	return func() { time.Sleep(time.Until(end)) }
}
