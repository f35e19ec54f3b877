//go:build e2e && linux

package faults

import (
	"slices"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
)

func TestPartitionData(t *testing.T) {
	c := newCluster(t)
	c.suffer(t, "gateway", cutOffGateway)
	c.suffer(t, "agents", cutOffAgents)
	c.suffer(t, "gateway from control planes", cutGatewayFromControls)
	c.suffer(t, "gateway from gateways", cutGatewayFromGateways)
}

func TestPartitionControl(t *testing.T) {
	c := newCluster(t)
	c.suffer(t, "leader", cutOffControl(true))
	c.suffer(t, "follower", cutOffControl(false))
	c.suffer(t, "leader from etcd", deposeLeader)
	c.suffer(t, "all control planes", cutOffAll((*cluster).controlHosts))
	c.suffer(t, "etcd member", cutOffEtcdLeader)
	c.suffer(t, "all etcd", cutOffAll((*cluster).etcdHosts))
}

func cutOffGateway(t *testing.T, c *cluster) func(*lane) bool {
	g := c.gateways[0]
	there, _ := c.heldBy(g)
	heal, wait := impose(t, must.Get(c.lab.CutOff(g.host))(t)), lasting()
	c.awaitService(t, without(c.entries, g.entry()), c.workloads...)
	wait()
	heal()
	return crosses(g, there)
}

func cutOffAgents(t *testing.T, c *cluster) func(*lane) bool {
	victims, _ := c.heldBy(c.gateways[1])
	doomed := c.hold(t, c.entries, victims...)
	heal := impose(t, must.Get(c.lab.CutOff(each(victims, func(w *workload) *netlab.Host { return w.host })...))(t))
	for _, w := range victims {
		must.Get(c.cli.WaitPhase(w.name, "Offline"))(t)
	}
	wantCut(t, doomed) // This partition lasts until the gateway gives up on the tunnels.
	heal()
	return func(l *lane) bool { return slices.Contains(victims, l.workload) }
}

// The gateway's sessions expire in etcd, and yet its agents are still there.
func cutGatewayFromControls(t *testing.T, c *cluster) func(*lane) bool {
	g := c.gateways[2]
	heal := impose(t, must.Get(c.lab.Partition([]*netlab.Host{g.host}, c.controlHosts()))(t))
	time.Sleep(2 * outlast) // Half of it for the lease to go, and half without it.
	c.awaitService(t, c.entries, c.workloads...)
	heal()
	return nobody
}

// Only what has to cross the cut may fail.
func cutGatewayFromGateways(t *testing.T, c *cluster) func(*lane) bool {
	g := c.gateways[0]
	there, elsewhere := c.heldBy(g)
	heal, wait := impose(t, must.Get(c.lab.Partition([]*netlab.Host{g.host}, without(c.gatewayHosts(), g.host)))(t)), lasting()
	wait()
	c.awaitService(t, []entry{g.entry()}, there...)
	c.awaitService(t, without(c.entries[1:], g.entry()), elsewhere...)
	heal()
	return func(l *lane) bool {
		return l.entry.haproxy || (l.entry == g.entry()) != slices.Contains(there, l.workload)
	}
}

func cutOffControl(leading bool) scenario {
	return func(t *testing.T, c *cluster) func(*lane) bool {
		cp := c.busy(t, leading)
		heal, wait := impose(t, must.Get(c.lab.CutOff(cp.host))(t)), lasting()
		c.provesControl(t, c.entries)
		wait()
		heal()
		return nobody
	}
}

// The leader keeps its gateways but misses what happens meanwhile. Once back it
// must undo none of that.
func deposeLeader(t *testing.T, c *cluster) func(*lane) bool {
	old := c.busy(t, true)
	heal, wait := impose(t, must.Get(c.lab.Partition([]*netlab.Host{old.host}, c.etcdHosts()))(t)), lasting()
	c.leader(t, without(c.controls, old)...)
	must.Do(t, old.WaitMetric(0, "warren_controlplane_leader"))
	missed := c.newcomer(t, c.entries)
	wait()
	heal()

	eventually(t, "the old leader to return", func() error { _, err := old.AdminGet("/readyz"); return err })
	c.leader(t, c.controls...)
	all := append(slices.Clone(c.workloads), missed)
	for _, w := range all {
		now := must.Get(c.cli.WaitPhase(w.name, "Ready"))(t)
		for _, service := range services {
			if was, is := w.status.Service(service.Name).Port, now.Service(service.Name).Port; was != is {
				t.Errorf("the port of %s/%s moved from %d to %d", w.name, service.Name, was, is)
			}
		}
	}
	c.awaitService(t, c.entries, all...)
	return nobody
}

func cutOffEtcdLeader(t *testing.T, c *cluster) func(*lane) bool {
	heal, wait := impose(t, must.Get(c.lab.CutOff(c.etcdLeader(t).host))(t)), lasting()
	c.provesControl(t, c.entries)
	wait()
	heal()
	return nobody
}

// Cut off as a group, etcd keeps its quorum and so lets every lease run out.
func cutOffAll(hosts func(*cluster) []*netlab.Host) scenario {
	return func(t *testing.T, c *cluster) func(*lane) bool {
		mover := c.newcomer(t, c.entries)
		heal, wait := impose(t, must.Get(c.lab.CutOff(hosts(c)...))(t)), lasting()
		c.provesAdmission(t, mover)
		wait()
		heal()
		c.awaitService(t, c.entries, mover)
		return nobody
	}
}
