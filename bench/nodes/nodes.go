//go:build linux

// Package nodes measures how node daemons and their leader coordinate through etcd
// in a cluster of a hundred nodes with thousands of annotated Services.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

// Suite is the nodes suite.
var Suite = harness.Suite{Name: "nodes", Rows: []string{"coordination"}, Systems: []string{harness.NodeDaemon}, Run: harness.Isolated(run)}

// connectionsPerSecond is how many Services the real daemon sees a connection to.
const connectionsPerSecond = 100

var (
	updateRate    = report.Rate("activity updates from the reporters that etcd took", "per s")
	untilDecided  = report.Cost("from a wake request until the leader's decision", "ms")
	untilReceived = report.Cost("from the decision until every reporter has it", "ms")
	etcdTraffic   = report.Cost("etcd's traffic for each Service, in and out", "KB/s")
	etcdSize      = report.Cost("etcd's database at its plateau, for 1,000 Services", "MB")
)

// A cluster is the programs under load.
type cluster struct {
	*harness.Bench
	t *harness.Trial
	// wakesPerRound is fewer than -wakes where that would take over half of the Services.
	// The Services with the lowest numbers, asleep of them, sleep at the start.
	wakesPerRound, asleep int

	kube           kubeCluster
	etcd           *rig.EtcdMember
	etcdClient     *clientv3.Client
	leader, daemon *rig.Server
	daemonHost     *netlab.Host
	reporters      *reporters

	out   report.Column
	usage report.Table
}

func run(b *harness.Bench) {
	if !b.HasKubernetes() {
		return
	}
	datapath := b.LoadDatapath()
	if datapath == nil {
		return
	}
	datapath.Close()

	var table report.Table
	c := &cluster{Bench: b, wakesPerRound: min(b.Wakes, b.Services/2/b.Rounds), out: table.Column("cluster")}
	c.asleep = c.wakesPerRound * b.Rounds
	b.Paragraph("A real API server has %d Nodes and %d annotated Services, each with a Deployment, and with two pods if it is awake. "+
		"`warrend node --scaler` leads, on one member of `warrend etcd` with TLS. %d simulated reporters, each with its own connection, send %d activity updates a second in all for %v. "+
		"In each round they wake %d Services, which then get their pods; none is put to sleep. The leader notes its decisions in whole milliseconds. "+
		"One more real daemon sees %d connections a second, to each awake Service in turn.",
		reporterCount, b.Services, reporterCount, updatesPerSecond, b.NodesDuration, c.wakesPerRound, connectionsPerSecond)
	b.Trial(func(t *harness.Trial) {
		if c.wakesPerRound == 0 {
			t.Fatal("-services must be at least twice -rounds")
		}
		ctx, cancel := context.WithTimeout(context.Background(), b.NodesDuration+4*harness.KubernetesTimeout)
		defer cancel()
		c.t = t
		c.start(ctx)
		c.measure(ctx)
	})
	// The batches that are under way as a round ends count for the next.
	c.out.Limit(updateRate, 0.99*updatesPerSecond)
	c.out.Limit(untilDecided.P99(), 100)
	c.out.Limit(untilReceived.P99(), 250)
	c.out.Limit(etcdTraffic, 1)
	c.out.Limit(etcdSize, 10)
	b.Print(&table)
	c.usage.Column(harness.NodeDaemon).Limit(daemonMemory, 50)
	c.usage.Column(harness.NodeDaemon).Limit(daemonCPU, 0.1)
	b.Print(&c.usage)
}

// start returns once the leader has listed every Service, and the real daemon and the reporters have them.
func (c *cluster) start(ctx context.Context) {
	t := c.t
	_, hosts := t.NewLab(2)
	report.Progress("creating %d Services", c.Services)
	// The leader stays beside the lab's bridge, where the API server is on loopback.
	config, leaderHost := t.StartAPIServer()
	c.kube = fillKubeCluster(ctx, t, config, c.Services, c.asleep)
	report.Progress("starting etcd, the daemons and the reporters")
	c.etcd, c.etcdClient = t.StartNodeEtcd(hosts[0].Host)
	c.leader = t.StartNode(c.etcd, leaderHost, "leader", "--scaler")
	must.Do(t, c.leader.WaitMetric(float64(c.Services), "warren_node_services"))
	c.daemonHost = hosts[1]
	// The host itself refuses connections to Services, once the daemon has seen them.
	must.Do(t, netlab.RunIP(c.daemonHost.Prefix, "route add local "+harness.ServiceRange+" dev lo"))
	c.daemon = t.StartNode(c.etcd, c.daemonHost.Host, harness.NodeDaemon)
	must.Do(t, c.daemon.WaitMetric(float64(c.Services), "warren_node_services"))
	must.Do(t, c.leader.WaitMetric(float64(c.asleep), "warren_service_scaler_workloads", "phase=asleep"))
	c.reporters = startReporters(t, c.etcd)
}

func (c *cluster) measure(ctx context.Context) {
	report.Progress("loading for %v", c.NodesDuration)
	size := &sizeWatch{client: c.etcdClient}
	loading, stop := context.WithCancel(ctx)
	defer stop()
	var loads errgroup.Group
	loads.Go(func() error { return size.run(loading) })
	loads.Go(func() error { return c.connectThroughDaemon(loading) })
	loads.Go(func() error {
		c.reporters.report(loading, c.nthAwake)
		return nil
	})
	for round := range c.Rounds {
		c.measureRound(ctx, harness.Service(round*c.wakesPerRound))
	}
	stop()
	must.Do(c.t, loads.Wait())

	if bytes, level := size.plateau(ctx, c.t); level {
		c.out.Add(etcdSize, bytes/1e6/(float64(c.Services)/1000))
	} else {
		c.Paragraph("etcd's database had reached %s MB and no plateau. That takes a longer `-nodes-duration`.", report.Number(bytes/1e6))
	}
	must.Do(c.t, c.leader.WaitMetric(float64(c.Services), "warren_service_scaler_workloads", "phase=awake"))
}

// nthAwake goes round the Services that were awake from the start.
func (c *cluster) nthAwake(n int) harness.Service {
	return harness.Service(c.asleep + n%(c.Services-c.asleep))
}

// connectThroughDaemon gives the real daemon traffic to report, until ctx ends.
func (c *cluster) connectThroughDaemon(ctx context.Context) error {
	for n := range ticks(ctx, time.Second/connectionsPerSecond) {
		conn, err := c.daemonHost.DialContext(ctx, "tcp", c.nthAwake(n).Frontend().String())
		if err == nil {
			conn.Close()
		} else if ctx.Err() == nil && !errors.Is(err, syscall.ECONNREFUSED) {
			return fmt.Errorf("making traffic for the daemon: %w", err)
		}
	}
	return nil
}

// measureRound wakes Services from first on, at even intervals and whether or not the last is done.
func (c *cluster) measureRound(ctx context.Context, first harness.Service) {
	recordDaemon := meterDaemon(c.t, c.daemon, c.usage.Column(harness.NodeDaemon))
	recordLeader := meterDaemon(c.t, c.leader, c.usage.Column("leader"))
	bytesBefore, began, writtenBefore := linkBytes(c.t, c.etcd.PID()), time.Now(), c.reporters.written.Load()

	var waking sync.WaitGroup
	defer waking.Wait()
	traces, errs := make([]*wakeTrace, c.wakesPerRound), make([]error, c.wakesPerRound)
	for n := range ticks(ctx, c.NodesDuration/time.Duration(c.asleep)) {
		if n == c.wakesPerRound {
			break
		}
		waking.Go(func() {
			traces[n], errs[n] = c.reporters.wake(first + harness.Service(n))
			if errs[n] == nil {
				errs[n] = c.kube.startPods(ctx, first+harness.Service(n))
			}
		})
	}
	seconds, written := time.Since(began).Seconds(), c.reporters.written.Load()-writtenBefore
	bytes := linkBytes(c.t, c.etcd.PID()) - bytesBefore
	recordDaemon()
	recordLeader()
	waking.Wait()

	var decided, received []float64
	for _, trace := range traces {
		if trace != nil {
			decided = append(decided, report.Milliseconds(max(trace.decided.Sub(trace.requested), 0)))
			received = append(received, report.Milliseconds(trace.everywhere.Sub(trace.decided)))
		}
	}
	c.out.Add(updateRate, float64(written)/seconds, c.reporters.takeDisconnections()...)
	c.out.AddPercentiles(untilDecided, decided, errs...)
	c.out.AddPercentiles(untilReceived, received, errs...)
	c.out.Add(etcdTraffic, bytes/1e3/seconds/float64(c.Services))
	must.Do(c.t, ctx.Err())
}

// ticks counts from zero at even intervals until ctx ends. Unlike a ticker, it makes up
// for ticks that were missed, so that a slow machine gets no lighter a load.
func ticks(ctx context.Context, interval time.Duration) iter.Seq[int] {
	return func(yield func(int) bool) {
		for n, began := 0, time.Now(); ctx.Err() == nil && yield(n); n++ {
			time.Sleep(time.Until(began.Add(time.Duration(n+1) * interval)))
		}
	}
}
