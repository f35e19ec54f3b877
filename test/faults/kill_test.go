//go:build e2e && linux

package faults

import (
	"slices"
	"testing"

	"github.com/warren-rde/warren/test/must"
)

func TestKill(t *testing.T) {
	c := newCluster(t)
	c.runScenario(t, "gateway", killGateway)
	c.runScenario(t, "agents", killAgents)
	c.runScenario(t, "leader", killControl(true))
	c.runScenario(t, "follower", killControl(false))
	c.runScenario(t, "all control planes", killAllControls)
	c.runScenario(t, "etcd member", killEtcdLeader)
	c.runScenario(t, "all etcd", killAllEtcd)
}

// flowsEntering matches the flows that may enter at a gateway. Those that only leave by it are resumed.
func flowsEntering(g *gateway) func(*flow) bool {
	return func(f *flow) bool { return f.entry.haproxy || f.entry == g.entry() }
}

func killGateway(t *testing.T, c *cluster) func(*flow) bool {
	g, other := c.gateways[0], []entry{c.gateways[1].entry()}
	cutStreams, survivors := c.openStreams(t, []entry{g.entry()}, c.workloads...), c.openStreams(t, other, c.workloads...)

	g.Kill()
	c.awaitService(t, without(c.entries, g.entry()), c.workloads...)
	wantAborted(t, cutStreams)
	wantIntact(t, survivors)
	must.Do(t, g.Start())
	return flowsEntering(g)
}

func killAgents(t *testing.T, c *cluster) func(*flow) bool {
	victims, _ := c.splitByGateway(c.gateways[1])
	cutStreams := c.openStreams(t, c.entries, victims...)
	for _, w := range victims {
		w.agent.Kill()
	}
	for _, w := range victims {
		c.restartAgent(t, w)
	}
	c.awaitService(t, c.entries, victims...)
	wantAborted(t, cutStreams)
	return func(f *flow) bool { return slices.Contains(victims, f.workload) }
}

func killControl(leading bool) scenario {
	return func(t *testing.T, c *cluster) func(*flow) bool {
		cp := c.controlInUse(t, leading)
		wait := startFaultTimer()
		cp.Kill()
		c.checkControlPlane(t, c.entries)
		wait()
		must.Do(t, cp.Start())
		return noFlows
	}
}

func killAllControls(t *testing.T, c *cluster) func(*flow) bool {
	mover, wait := c.addServedWorkload(t, c.entries), startFaultTimer()
	for _, cp := range c.controls {
		cp.Kill()
	}
	c.checkAgentAdmission(t, mover)
	wait()
	for _, cp := range c.controls {
		must.Do(t, cp.Start())
	}
	c.awaitService(t, c.entries, mover)
	return noFlows
}

func killEtcdLeader(t *testing.T, c *cluster) func(*flow) bool {
	m := c.etcdLeader(t)
	m.Kill()
	c.checkControlPlane(t, c.entries)
	c.startMember(t, m)
	return noFlows
}

func killAllEtcd(t *testing.T, c *cluster) func(*flow) bool {
	mover, wait := c.addServedWorkload(t, c.entries), startFaultTimer()
	for _, m := range c.etcd {
		m.Kill()
	}
	c.checkAgentAdmission(t, mover)
	wait()
	for _, m := range c.etcd {
		c.startMember(t, m)
	}
	c.awaitService(t, c.entries, mover)
	return noFlows
}
