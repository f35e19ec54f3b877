//go:build e2e && linux

package faults

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

const (
	shortTTL = time.Second
	// busyTTL is far above any pause in a load, even on a slow machine.
	busyTTL = 15 * time.Second
)

// keepBusy adds two workloads that are in use until finish is called: one by a load,
// and one by a single silent connection. They must be neither stopped nor harmed.
func (c *cluster) keepBusy(t *testing.T) (finish func()) {
	t.Helper()
	connected := c.addSleeper(t, "connected", "websocket", shortTTL)
	stream := c.openStreams(t, c.entries[1:2], connected)
	loaded := c.addSleeper(t, "loaded", "quic", busyTTL)
	load := c.startLoad(t, c.entries, loaded)
	checkStillRunning := keepsRunning(connected, loaded)
	return func() {
		t.Helper()
		load.finish(t, noFlows)
		checkStillRunning(t)
		wantIntact(t, stream)
		awaitStopped(t, connected) // So it was the connection that kept it awake.
	}
}

// startCycling adds a workload for each entry, whose one visitor stays away for
// about as long as it takes to fall asleep: sometimes more, and sometimes less.
func (c *cluster) startCycling(t *testing.T) *load {
	t.Helper()
	var runs []*flowRun
	for i, k := range []exchangeKind{freshPost, echo, keepAlivePost, http2Post} {
		w := c.addSleeper(t, fmt.Sprint("cycling", i), []string{"websocket", "quic"}[i%2], shortTTL)
		runs = append(runs, &flowRun{flow: c.flow(k, c.entries[i], w), meanPause: 3 * shortTTL / 2})
	}
	return startRuns(t, runs)
}

// awaitWakes waits until the command behind each flow has been started once more.
func (l *load) awaitWakes(t *testing.T) {
	t.Helper()
	before := mapSlice(l.runs, func(r *flowRun) int { return r.workload.starts() })
	for i, r := range l.runs {
		eventually(t, r.workload.name+" to sleep and wake", func() error {
			if r.workload.starts() == before[i] {
				return fmt.Errorf("it has been started %d times, and running=%v", before[i], r.workload.running(t))
			}
			return nil
		})
	}
}

func TestSleepAcrossLeaders(t *testing.T) {
	c := newEmptyCluster(t)
	etcd, finishBusy, cycling := c.newEtcdObserver(t), c.keepBusy(t), c.startCycling(t)

	kill := func(t *testing.T, cp *control) func() {
		cp.Kill()
		return func() { must.Do(t, cp.Start()) }
	}
	freeze := func(t *testing.T, cp *control) func() {
		must.Do(t, cp.Signal(syscall.SIGSTOP))
		return func() { must.Do(t, cp.Signal(syscall.SIGCONT)) }
	}
	cutOff := func(t *testing.T, cp *control) func() { return healer(t, must.Get(c.lab.CutOff(cp.host))(t)) }
	cutFromEtcd := func(t *testing.T, cp *control) func() {
		return healer(t, must.Get(c.lab.Partition([]*netlab.Host{cp.host}, c.etcdHosts()))(t))
	}
	deleteKey := func(t *testing.T, _ *control) func() {
		etcd.do(t, clientv3.OpDelete(leaderKey))
		return func() {}
	}
	for _, fault := range []struct {
		name string
		// late is the key prefix of a write that is in flight when the fault is injected.
		late   string
		inject func(*testing.T, *control) (undo func())
	}{
		{"killed", scalePrefix, kill},
		{"frozen", scalePrefix, freeze},
		{"cut off", statusPrefix, cutOff},
		{"cut off from etcd", scalePrefix, cutFromEtcd},
		{"key deleted while scaling", scalePrefix, deleteKey},
		{"key deleted while writing status", statusPrefix, deleteKey},
	} {
		if t.Failed() {
			break
		}
		t.Run(fault.name, func(t *testing.T) {
			c.controlInUse(t, true)
			late := etcd.interceptor.blockWrites(t, fault.late)
			late.awaitWrite(t)
			// The successor has to wait. If it wrote first, the late write would be
			// refused as outdated, and prove nothing about the fence.
			successor := etcd.interceptor.blockWrites(t, "/")
			term, leader := etcd.termAfter(t, 0)
			undo := fault.inject(t, leader)
			etcd.termAfter(t, term)
			late.wantRefused(t)
			successor.release(t)

			cycling.awaitWakes(t)
			undo()
			c.awaitSteadyState(t)
			cycling.awaitWakes(t)
		})
	}
	if !t.Failed() {
		t.Run("no term as long as the ttl", func(t *testing.T) { sleepsBetweenElections(t, c, etcd) })
	}
	cycling.finish(t, noFlows)
	finishBusy()
	etcd.audit(t)
}

// If a new leader began the idle time anew, this workload would never sleep.
func sleepsBetweenElections(t *testing.T, c *cluster, etcd etcdObserver) {
	const ttl = 10 * time.Second
	w := c.addSleeper(t, "forgotten", "websocket", ttl)
	eventually(t, w.name+" to sleep", func() error {
		etcd.termAfter(t, etcd.do(t, clientv3.OpDelete(leaderKey)).Del().Header.Revision)
		time.Sleep(ttl / 5)
		if w.running(t) {
			return errors.New("its command is running")
		}
		return nil
	})
	c.awaitService(t, c.entries, w)
}

func TestSleepWithoutEtcd(t *testing.T) {
	const outage = time.Minute
	c := newEmptyCluster(t)
	etcd, finishBusy := c.newEtcdObserver(t), c.keepBusy(t)
	asleep := c.addSleeper(t, "asleep", "quic", shortTTL)
	// These two become due to sleep during the outage. Only the first gets traffic then.
	visited := c.addSleeper(t, "visited", "websocket", shortTTL)
	forgotten := c.addSleeper(t, "forgotten", "quic", outage*3/4)
	streams := c.openStreams(t, c.entries[1:2], visited, forgotten)
	// The outage begins with no step towards sleep under way.
	for _, w := range []*workload{visited, forgotten} {
		must.Get(c.cli.Wait(w.name, func(a rig.RDEAgent) bool { return a.Condition("IdleSleep").Reason == "InUse" }))(t)
	}
	c.awaitService(t, c.entries, visited, forgotten)
	awaitStopped(t, asleep)
	checkStillRunning := keepsRunning(visited, forgotten)

	for _, m := range c.etcd {
		m.Kill()
	}
	end := time.Now().Add(outage)
	wantIntact(t, streams)
	time.Sleep(time.Until(end) - outage/4)
	var waiting errgroup.Group
	for _, e := range c.entries {
		for _, k := range []exchangeKind{echo, freshPost} {
			waiting.Go(func() error { return c.flow(k, e, asleep).once(t.Context(), rig.Timeout) })
			must.Do(t, c.flow(k, e, visited).once(t.Context(), rig.Timeout))
		}
	}
	time.Sleep(time.Until(end))
	checkStillRunning(t)
	if asleep.running(t) {
		t.Error("a workload woke without a leader")
	}

	for _, m := range c.etcd {
		c.startMember(t, m)
	}
	c.etcdLeader(t)
	back := time.Now()
	awaitStopped(t, forgotten)
	if took := time.Since(back); took >= forgotten.ttl {
		t.Errorf("%s slept %v after etcd's return, as if its idle time had begun anew", forgotten.name, took)
	}
	if err := waiting.Wait(); err != nil {
		t.Error("a connection that waited for etcd: ", err)
	}
	awaitStopped(t, visited, asleep)
	for i, w := range []*workload{asleep, visited, forgotten} {
		must.Do(t, c.flow(echo, c.entries[i], w).once(t.Context(), rig.Timeout))
	}
	finishBusy()
	etcd.audit(t)
}
