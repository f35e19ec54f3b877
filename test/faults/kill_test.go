//go:build e2e && linux

package faults

import (
	"slices"
	"testing"

	"github.com/warren-rde/warren/test/must"
)

func TestKill(t *testing.T) {
	c := newCluster(t)
	c.suffer(t, "gateway", killGateway)
	c.suffer(t, "agents", killAgents)
	c.suffer(t, "leader", killControl(true))
	c.suffer(t, "follower", killControl(false))
	c.suffer(t, "all control planes", killAllControls)
	c.suffer(t, "etcd member", killEtcdLeader)
	c.suffer(t, "all etcd", killAllEtcd)
}

// crosses excuses the lanes that may pass through a gateway.
func crosses(g *gateway, there []*workload) func(*lane) bool {
	return func(l *lane) bool {
		return l.entry.haproxy || l.entry == g.entry() || slices.Contains(there, l.workload)
	}
}

func killGateway(t *testing.T, c *cluster) func(*lane) bool {
	g, other := c.gateways[0], []entry{c.gateways[1].entry()}
	there, elsewhere := c.heldBy(g)
	doomed := slices.Concat(c.hold(t, []entry{g.entry()}, c.workloads...), c.hold(t, other, there...))
	bystanders := c.hold(t, other, elsewhere...)

	g.Kill()
	c.awaitService(t, without(c.entries, g.entry()), c.workloads...)
	wantCut(t, doomed)
	wantWhole(t, bystanders)
	must.Do(t, g.Start())
	return crosses(g, there)
}

func killAgents(t *testing.T, c *cluster) func(*lane) bool {
	victims, _ := c.heldBy(c.gateways[1])
	doomed := c.hold(t, c.entries, victims...)
	for _, w := range victims {
		w.agent.Kill()
	}
	for _, w := range victims {
		c.restartAgent(t, w)
	}
	c.awaitService(t, c.entries, victims...)
	wantCut(t, doomed)
	return func(l *lane) bool { return slices.Contains(victims, l.workload) }
}

func killControl(leading bool) scenario {
	return func(t *testing.T, c *cluster) func(*lane) bool {
		cp := c.busy(t, leading)
		wait := lasting()
		cp.Kill()
		c.provesControl(t, c.entries)
		wait()
		must.Do(t, cp.Start())
		return nobody
	}
}

func killAllControls(t *testing.T, c *cluster) func(*lane) bool {
	mover, wait := c.newcomer(t, c.entries), lasting()
	for _, cp := range c.controls {
		cp.Kill()
	}
	c.provesAdmission(t, mover)
	wait()
	for _, cp := range c.controls {
		must.Do(t, cp.Start())
	}
	c.awaitService(t, c.entries, mover)
	return nobody
}

func killEtcdLeader(t *testing.T, c *cluster) func(*lane) bool {
	m := c.etcdLeader(t)
	m.Kill()
	c.provesControl(t, c.entries)
	c.startMember(t, m)
	return nobody
}

func killAllEtcd(t *testing.T, c *cluster) func(*lane) bool {
	mover, wait := c.newcomer(t, c.entries), lasting()
	for _, m := range c.etcd {
		m.Kill()
	}
	c.provesAdmission(t, mover)
	wait()
	for _, m := range c.etcd {
		c.startMember(t, m)
	}
	c.awaitService(t, c.entries, mover)
	return nobody
}
