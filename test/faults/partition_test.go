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
	c.runScenario(t, "gateway", cutOffGateway)
	c.runScenario(t, "agents", cutOffAgents)
	c.runScenario(t, "gateway from control planes", cutGatewayFromControls)
	c.runScenario(t, "gateway from gateways", cutGatewayFromGateways)
}

func TestPartitionControl(t *testing.T) {
	c := newCluster(t)
	c.runScenario(t, "leader", cutOffControl(true))
	c.runScenario(t, "follower", cutOffControl(false))
	c.runScenario(t, "leader from etcd", deposeLeader)
	c.runScenario(t, "all control planes", cutOffAll((*cluster).controlHosts))
	c.runScenario(t, "etcd member", cutOffEtcdLeader)
	c.runScenario(t, "all etcd", cutOffAll((*cluster).etcdHosts))
}

func cutOffGateway(t *testing.T, c *cluster) func(*flow) bool {
	g := c.gateways[0]
	streams := c.openStreams(t, []entry{c.gateways[1].entry()}, c.workloads...)
	heal, wait := healer(t, must.Get(c.lab.CutOff(g.host))(t)), startFaultTimer()
	c.awaitService(t, without(c.entries, g.entry()), c.workloads...)
	wantIntact(t, streams)
	wait()
	heal()
	return flowsEntering(g)
}

func cutOffAgents(t *testing.T, c *cluster) func(*flow) bool {
	victims, _ := c.splitByGateway(c.gateways[1])
	cutStreams := c.openStreams(t, c.entries, victims...)
	heal := healer(t, must.Get(c.lab.CutOff(mapSlice(victims, func(w *workload) *netlab.Host { return w.host })...))(t))
	for _, w := range victims {
		must.Get(c.cli.WaitPhase(w.name, "Offline"))(t)
	}
	wantAborted(t, cutStreams) // This partition lasts until the gateways stop waiting for the agents.
	heal()
	return func(f *flow) bool { return slices.Contains(victims, f.workload) }
}

// The gateway's sessions expire in etcd, and yet its agents are still there.
func cutGatewayFromControls(t *testing.T, c *cluster) func(*flow) bool {
	g := c.gateways[2]
	heal := healer(t, must.Get(c.lab.Partition([]*netlab.Host{g.host}, c.controlHosts()))(t))
	time.Sleep(2 * minFaultDuration) // Half of it for the lease to go, and half without it.
	c.awaitService(t, c.entries, c.workloads...)
	heal()
	return noFlows
}

// Only new connections that have to cross the cut may fail.
func cutGatewayFromGateways(t *testing.T, c *cluster) func(*flow) bool {
	g := c.gateways[0]
	there, elsewhere := c.splitByGateway(g)
	crossing := slices.Concat(c.openStreams(t, []entry{g.entry()}, elsewhere...), c.openStreams(t, []entry{c.gateways[1].entry()}, there...))
	heal, wait := healer(t, must.Get(c.lab.Partition([]*netlab.Host{g.host}, without(c.gatewayHosts(), g.host)))(t)), startFaultTimer()
	wait()
	c.awaitService(t, []entry{g.entry()}, there...)
	c.awaitService(t, without(c.entries[1:], g.entry()), elsewhere...)
	heal()
	wantIntact(t, crossing)
	return func(f *flow) bool {
		return f.entry.haproxy || (f.entry == g.entry()) != slices.Contains(there, f.workload)
	}
}

func cutOffControl(leading bool) scenario {
	return func(t *testing.T, c *cluster) func(*flow) bool {
		cp := c.controlInUse(t, leading)
		heal, wait := healer(t, must.Get(c.lab.CutOff(cp.host))(t)), startFaultTimer()
		c.checkControlPlane(t, c.entries)
		wait()
		heal()
		return noFlows
	}
}

// The leader keeps its gateways but misses what happens meanwhile. Once back it
// must undo none of that.
func deposeLeader(t *testing.T, c *cluster) func(*flow) bool {
	old := c.controlInUse(t, true)
	heal, wait := healer(t, must.Get(c.lab.Partition([]*netlab.Host{old.host}, c.etcdHosts()))(t)), startFaultTimer()
	c.leader(t, without(c.controls, old)...)
	must.Do(t, old.WaitMetric(0, "warren_controlplane_leader"))
	missed := c.addServedWorkload(t, c.entries)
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
	return noFlows
}

func cutOffEtcdLeader(t *testing.T, c *cluster) func(*flow) bool {
	heal, wait := healer(t, must.Get(c.lab.CutOff(c.etcdLeader(t).host))(t)), startFaultTimer()
	c.checkControlPlane(t, c.entries)
	wait()
	heal()
	return noFlows
}

// etcd keeps its quorum when it is cut off as a group, and so lets every lease expire.
func cutOffAll(hosts func(*cluster) []*netlab.Host) scenario {
	return func(t *testing.T, c *cluster) func(*flow) bool {
		mover := c.addServedWorkload(t, c.entries)
		heal, wait := healer(t, must.Get(c.lab.CutOff(hosts(c)...))(t)), startFaultTimer()
		c.checkAgentAdmission(t, mover)
		wait()
		heal()
		c.awaitService(t, c.entries, mover)
		return noFlows
	}
}
