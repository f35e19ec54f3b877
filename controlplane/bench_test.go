package controlplane

import (
	"fmt"
	"slices"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
)

// startFleet returns a replica with n RDEAgents, and a gateway that follows it.
func startFleet(b *testing.B, etcd *clientv3.Client, n int) (*replica, *gateway, []*crds.RDEAgent) {
	s, agents := openStore(b, etcd), make([]*crds.RDEAgent, n)
	var creating errgroup.Group
	creating.SetLimit(64)
	for i := range agents {
		creating.Go(func() (err error) {
			agents[i], _, err = s.PutRDEAgent(b.Context(), manifest(fmt.Sprint("a", i)), nil)
			return err
		})
	}
	must.Do(b, creating.Wait())
	config := testConfig(b, etcd)
	config.TCPPorts = "20000-39999"
	r := start(b, config)
	for _, agent := range agents {
		awaitPhase(b, s, agent.Name, crds.PhasePending)
	}
	g := newGateway(r, "edge")
	g.follow(r)
	g.await("the gateway has the fleet", func(c proxyconfig.Change) bool { return len(c.Endpoints) > n })
	return r, g, agents
}

// BenchmarkApply measures one more RDEAgent, until a gateway routes it.
func BenchmarkApply(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			r, g, _ := startFleet(b, etcdtest.New(b), n)
			for i := 0; b.Loop(); i++ {
				g.apply(r, fmt.Sprint("new", i))
			}
		})
	}
}

// BenchmarkReconnect measures 10,000 agents, from the first report until each
// has its endpoint and its status.
func BenchmarkReconnect(b *testing.B) {
	etcd := etcdtest.New(b)
	r, g, agents := startFleet(b, etcd, 10_000)
	s, stream := openStore(b, etcd), g.report(r)
	last := agents[len(agents)-1]
	for b.Loop() {
		var ids []string
		for chunk := range slices.Chunk(agents, 100) {
			request := new(gatewaypb.ReportRequest)
			for _, agent := range chunk {
				request.Sessions, ids = append(request.Sessions, session(agent.Name, agent)), append(ids, agent.Name)
			}
			must.Do(b, stream.exchange(request))
		}
		g.awaitSessions(last.WorkloadID(), last.Name)
		awaitPhase(b, s, last.Name, crds.PhaseReady)

		b.StopTimer()
		must.Do(b, stream.exchange(&gatewaypb.ReportRequest{EndedSessionIds: ids}))
		for _, agent := range agents {
			awaitPhase(b, s, agent.Name, crds.PhaseOffline)
		}
		b.StartTimer()
	}
}

// BenchmarkHandover measures a leader's clean stop, until its successor has
// written a status.
func BenchmarkHandover(b *testing.B) {
	etcd := etcdtest.New(b)
	s, leader := openStore(b, etcd), start(b, testConfig(b, etcd))
	must.Await(b, "there is a leader", leader.leads)
	for i := 0; b.Loop(); i++ {
		b.StopTimer()
		successor := start(b, testConfig(b, etcd))
		b.StartTimer()
		must.Do(b, leader.stop())
		agent, _, err := s.PutRDEAgent(b.Context(), manifest(fmt.Sprint("a", i)), nil)
		must.Do(b, err)
		awaitPhase(b, s, agent.Name, crds.PhasePending)
		leader = successor
	}
}
