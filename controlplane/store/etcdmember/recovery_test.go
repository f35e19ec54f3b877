//go:build e2e

// These tests wait for what etcd does not let anyone shorten: it takes a second to
// stop among peers, and adds a member only once the others have been connected for five.

package etcdmember

import (
	"context"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/test/must"
)

func TestRestarts(t *testing.T) {
	nodes := newCluster(t)
	nodes[0].start()
	nodes[0].awaitLog("cannot join yet")
	start(nodes[1:]...)
	awaitReady(nodes[0])
	nodes[0].put("kept")

	var leader int
	must.Await(t, "one leads", func() bool {
		leader = slices.IndexFunc(nodes, func(n *node) bool { s := n.serving.Load(); return s.Leader() == s.MemberID() })
		return leader >= 0
	})
	server := nodes[leader].serving.Load()
	nodes[leader].stop()
	if server.Leader() == server.MemberID() {
		t.Error("the leader stopped without handing over")
	}
	second, last := nodes[(leader+1)%3], nodes[(leader+2)%3]
	last.expect("kept")

	second.stop()
	if last.Ready() {
		t.Error("a member is ready without a quorum")
	}
	last.stop()

	// It can be stopped though it never became ready.
	last.start()
	last.stop()

	start(nodes...)
	nodes[leader].expect("kept")
}

func TestOneLosesItsData(t *testing.T) {
	nodes := newCluster(t)
	start(nodes...)
	nodes[0].put("kept")
	former := nodes[0].serving.Load().MemberID()

	// While another is away, it must not take the silence for a new cluster.
	nodes[0].loseData()
	nodes[1].stop()
	nodes[0].start()
	nodes[0].awaitLog("asking m1")
	start(nodes[1])
	awaitReady(nodes...)
	nodes[0].expect("kept")
	if nodes[0].serving.Load().MemberID() == former {
		t.Error("it forgot its votes and kept its ID")
	}

	// It is a voter again.
	nodes[2].stop()
	nodes[0].put("new")
	nodes[1].expect("new")
}

func TestInterruptedReplacement(t *testing.T) {
	nodes := newCluster(t)
	start(nodes...)
	nodes[0].put("kept")
	former := nodes[0].serving.Load().MemberID()
	nodes[0].loseData()
	nodes[1].call(func(ctx context.Context, client *clientv3.Client) error {
		if nodes[1].serving.Load().Cluster().Member(former) == nil {
			return nil
		}
		_, err := client.MemberRemove(ctx, uint64(former))
		return err
	})
	start(nodes[0])
	nodes[0].expect("kept")
}

func TestTwoLoseTheirData(t *testing.T) {
	nodes := newCluster(t)
	start(nodes...)
	nodes[2].put("lost")
	nodes[0].loseData()
	nodes[1].loseData()
	nodes[0].start()
	nodes[1].start()
	nodes[0].awaitLog("empty the last one's data directory too")

	nodes[2].loseData()
	nodes[2].start()
	awaitReady(nodes...)
	nodes[2].expect("")
}

func TestGrowsButDoesNotShrink(t *testing.T) {
	nodes := newCluster(t)
	first, three := nodes[0], nodes[0].config.Members
	first.config.Members = three[:1]
	start(first)
	first.put("kept")
	if first.stop(); strings.Contains(first.logged(), "level=ERROR") {
		t.Error("a healthy start and stop logged an error")
	}
	start(nodes...)
	nodes[2].expect("kept")
	first.stop()
	nodes[1].expect("kept")

	alone, err := New(first.config)
	must.Do(t, err)
	if err := alone.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "which --members does not list") {
		t.Errorf("starting alone: %v", err)
	}
}
