//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

const (
	wholeCluster = "cluster"
	nodeLeader   = "leader"
	// visitsPerSecond is how many Services the real daemon sees a connection to.
	visitsPerSecond = 100
)

var (
	updateRate   = metric{label: "activity updates from the reporters that etcd took", unit: "per s"}
	askMedian    = metric{label: "from a wake request until the leader's decision, median", unit: "ms", lowerIsBetter: true}
	askTail      = metric{label: "from a wake request until the leader's decision, 99th percentile", unit: "ms", lowerIsBetter: true}
	spreadMedian = metric{label: "from the decision until every reporter has it, median", unit: "ms", lowerIsBetter: true}
	spreadTail   = metric{label: "from the decision until every reporter has it, 99th percentile", unit: "ms", lowerIsBetter: true}
	etcdTraffic  = metric{label: "etcd's traffic for each Service, in and out", unit: "KB/s", lowerIsBetter: true}
	etcdSize     = metric{label: "etcd's database at its plateau, for 1,000 Services", unit: "MB", lowerIsBetter: true}
)

func init() {
	suites = append(suites, suite{name: "nodes", rows: []string{"coordination"}, contenders: []string{nodeDaemon}, run: isolate(runNodes)})
}

// A nodesRun is a cluster under load, and its results.
type nodesRun struct {
	*bench
	// wakesPerRound is fewer than -wakes where that would take over half of the Services.
	wakesPerRound int

	kube           *kubeCluster
	etcd           *coordinator
	leader, daemon *rig.Server
	daemonHost     *netlab.Host
	reporters      *reporters

	overall, usage results
}

func runNodes(b *bench) error {
	if b.skipsKubernetes() {
		return nil
	}
	datapath, err := b.loadDatapath()
	if datapath == nil {
		return err
	}
	datapath.Close()

	n := &nodesRun{bench: b, wakesPerRound: min(b.wakes, b.services/2/b.rounds)}
	if n.wakesPerRound == 0 {
		return errors.New("-services must be at least twice -rounds")
	}
	b.printf("\nA real API server has %d Nodes and %s annotated Services, each with a Deployment, and with two pods if it is awake. "+
		"`warrend node --scaler` leads, on one member of `warrend etcd` with TLS. %d simulated reporters, each with its own connection, send %s activity updates a second in all for %v. "+
		"In each round they wake %d Services, which then get their pods; none is put to sleep. The leader notes its decisions in whole milliseconds. "+
		"One more real daemon sees %d connections a second, to each awake Service in turn.\n",
		reporterCount, number(float64(b.services)), reporterCount, number(updatesPerSecond), b.nodesDuration, n.wakesPerRound, visitsPerSecond)
	err = b.withLab(func(lab *netlab.Lab, r *rig.Rig) (err error) {
		ctx, cancel := context.WithTimeout(context.Background(), b.nodesDuration+4*kubernetesPatience)
		defer cancel()
		if err := n.start(ctx, lab, r); err != nil {
			return err
		}
		n.reporters, err = startReporters(n.etcd)
		defer n.reporters.close()
		if err != nil {
			return err
		}
		return n.measure(ctx)
	})
	b.figures(&n.overall)
	b.figures(&n.usage)
	b.targets([]target{
		// The batches that are under way as a round ends count for the next.
		limitOn(&n.overall, updateRate, wholeCluster, 0.99*updatesPerSecond),
		limitOn(&n.overall, askTail, wholeCluster, 100),
		limitOn(&n.overall, spreadTail, wholeCluster, 250),
		limitOn(&n.overall, etcdTraffic, wholeCluster, 1),
		limitOn(&n.overall, etcdSize, wholeCluster, 10),
		limitOn(&n.usage, daemonResident, nodeDaemon, 50),
		limitOn(&n.usage, daemonCPU, nodeDaemon, 0.1),
	})
	return err
}

func (n *nodesRun) asleep() int { return n.wakesPerRound * n.rounds }

// start returns once the leader has listed every Service, and the real daemon has them.
func (n *nodesRun) start(ctx context.Context, lab *netlab.Lab, r *rig.Rig) error {
	hosts, err := addHosts(lab, 2)
	if err != nil {
		return err
	}
	progress("creating %d Services", n.services)
	if n.kube, err = startKubeCluster(ctx, r, n.services, n.asleep()); err != nil {
		return err
	}
	progress("starting etcd, the daemons and the reporters")
	if n.etcd, err = startCoordinator(r, hosts[0].Host); err != nil {
		return err
	}
	// The leader stays beside the lab's bridge, where the API server is on loopback.
	beside := rig.Host{Prefix: []string{"env", "-u", "KUBERNETES_SERVICE_HOST", "KUBECONFIG=" + n.kube.kubeconfig}}
	if n.leader, err = n.etcd.startNode(r, beside, nodeLeader, "--scaler"); err != nil {
		return err
	}
	if err := n.leader.WaitMetric(float64(n.services), "warren_node_services"); err != nil {
		return err
	}
	n.daemonHost = hosts[1]
	// The host itself refuses connections to Services, once the daemon has seen them.
	if err := configure(r, n.daemonHost.Host, "route add local "+serviceRange+" dev lo"); err != nil {
		return err
	}
	if n.daemon, err = n.etcd.startNode(r, n.daemonHost.Host, nodeDaemon); err != nil {
		return err
	}
	return errors.Join(n.daemon.WaitMetric(float64(n.services), "warren_node_services"),
		n.leader.WaitMetric(float64(n.asleep()), "warren_service_scaler_workloads", "phase=asleep"))
}

func (n *nodesRun) measure(ctx context.Context) error {
	client, err := n.etcd.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	size := &sizeWatch{client: client}

	progress("loading for %v", n.nodesDuration)
	loading, stop := context.WithCancel(ctx)
	var load errgroup.Group
	load.Go(func() error { return size.run(loading) })
	load.Go(func() error { return n.visit(loading) })
	load.Go(func() error {
		n.reporters.report(loading, n.awakeInTurn())
		return nil
	})
	for round := 0; round < n.rounds && err == nil; round++ {
		err = n.round(ctx, service(round*n.wakesPerRound))
	}
	stop()
	if err := errors.Join(err, load.Wait()); err != nil {
		return err
	}

	bytes, level, err := size.plateau(ctx)
	if level {
		n.overall.add(etcdSize, wholeCluster, tally{}, bytes/1e6/(float64(n.services)/1000))
	} else if err == nil {
		n.printf("\netcd's database had reached %s MB and no plateau. That takes a longer `-nodes-duration`.\n", number(bytes/1e6))
	}
	return errors.Join(err, n.leader.WaitMetric(float64(n.services), "warren_service_scaler_workloads", "phase=awake"))
}

// awakeInTurn goes round the Services that were awake from the start.
func (n *nodesRun) awakeInTurn() func() service {
	turn := -1
	return func() service {
		turn++
		return service(n.asleep() + turn%(n.services-n.asleep()))
	}
}

// visit gives the real daemon traffic to report, until ctx ends.
func (n *nodesRun) visit(ctx context.Context) (failure error) {
	next := n.awakeInTurn()
	pace(ctx, time.Second/visitsPerSecond, func(int) bool {
		conn, err := n.daemonHost.DialContext(ctx, "tcp", next().frontend().String())
		if err == nil {
			conn.Close()
		} else if ctx.Err() == nil && !errors.Is(err, syscall.ECONNREFUSED) {
			failure = fmt.Errorf("making traffic for the daemon: %w", err)
		}
		return failure == nil
	})
	return failure
}

// round wakes Services from first on, at even intervals and whether or not the last is done.
func (n *nodesRun) round(ctx context.Context, first service) error {
	recordDaemon, errDaemon := meterDaemon(n.daemon, n.usage.of(nodeDaemon))
	recordLeader, errLeader := meterDaemon(n.leader, n.usage.of(nodeLeader))
	bytesBefore, errBytes := wireBytes(n.etcd.PID())
	if err := errors.Join(errDaemon, errLeader, errBytes); err != nil {
		return err
	}
	began, writtenBefore := time.Now(), n.reporters.written.Load()

	var waking sync.WaitGroup
	defer waking.Wait()
	traces, failures := make([]*wakeTrace, n.wakesPerRound), make([]error, n.wakesPerRound)
	pace(ctx, n.nodesDuration/time.Duration(n.asleep()), func(i int) bool {
		if i < n.wakesPerRound {
			waking.Go(func() {
				if traces[i], failures[i] = n.reporters.wake(first + service(i)); failures[i] == nil {
					failures[i] = n.kube.startPods(ctx, first+service(i))
				}
			})
		}
		return i < n.wakesPerRound
	})

	seconds, written := time.Since(began).Seconds(), n.reporters.written.Load()-writtenBefore
	bytes, err := wireBytes(n.etcd.PID())
	if err := errors.Join(err, recordDaemon(), recordLeader()); err != nil {
		return err
	}
	waking.Wait()
	record := n.overall.of(wholeCluster)
	record(updateRate, n.reporters.takeLosses(), float64(written)/seconds)
	recordWakes(record, traces, failures)
	record(etcdTraffic, tally{}, (bytes-bytesBefore)/1e3/seconds/float64(n.services))
	return ctx.Err()
}

func recordWakes(record recorder, traces []*wakeTrace, failures []error) {
	var asking, spreading []float64
	var errs tally
	for i, trace := range traces {
		if errs.note(failures[i]); trace != nil {
			asking = append(asking, max(trace.decided.Sub(trace.asked), 0).Seconds()*1e3)
			spreading = append(spreading, trace.everywhere.Sub(trace.decided).Seconds()*1e3)
		}
	}
	record(askMedian, tally{}, median(asking))
	record(askTail, errs, quantile(asking, 0.99))
	record(spreadMedian, tally{}, median(spreading))
	record(spreadTail, errs, quantile(spreading, 0.99))
}
