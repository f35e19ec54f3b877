package services

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/coordination"
)

// errStale means that etcd has changed since the decision was made.
var errStale = errors.New("it has changed in the meantime")

// A serviceCache is the leader's copy of the service list and of the nodes' keys in etcd. Every time
// in it is by the leader's own clock.
type serviceCache struct {
	etcd  *clientv3.Client
	fence clientv3.Cmp
	// enqueue requests a reconciliation, which is urgent if clients may be waiting.
	enqueue func(workload ref, urgent bool)

	mu         sync.Mutex
	records    map[netip.Addr]*serviceRecord
	byWorkload map[ref][]netip.Addr
	quorum     *quorum
	verdict    verdict
	// waiting has the phases of the workloads that are announced or blocked, which depend on the verdict.
	waiting map[ref]sleep.Phase
}

// A serviceRecord has the keys of one Service.
type serviceRecord struct {
	// entry is nil while the key is absent or unreadable. revision is 0 only while it is absent.
	entry    *coordination.Service
	revision int64
	// lastRevision is that of the last change to the entry, even if it was a deletion.
	lastRevision int64
	// wake is the revision of the last wake request, which is pending if it is after wakeCleared.
	wake, wakeCleared int64
	lastActive        time.Time
}

func (r serviceRecord) wakeRequested() bool { return r.wake > r.wakeCleared }

func (r serviceRecord) belongsTo(workload ref) bool {
	return r.entry != nil && workloadOf(r.entry) == workload
}

func workloadOf(entry *coordination.Service) ref {
	workload, _ := parseReference(entry.Namespace, entry.Workload) // An invalid reference leads to no workload.
	return workload
}

// apply updates the cache with a batch from etcd.
func (c *serviceCache) apply(batch coordination.Batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, nodesChanged := time.Now(), false
	enqueue := func(record *serviceRecord, urgent bool) {
		if record.entry != nil {
			c.enqueue(workloadOf(record.entry), urgent)
		}
	}
	for _, change := range batch.Changes {
		if change.Kind == coordination.Nodes {
			c.quorum.setHeartbeat(change.Node, change.Heartbeat, now)
			nodesChanged = true
			continue
		}
		record := c.record(change.IP)
		switch {
		case change.Kind == coordination.List && change.Revision > record.lastRevision:
			enqueue(record, false) // The entry may move to another workload.
			c.setEntry(change.IP, change.Service, change.Revision, change.Deleted)
			enqueue(record, false)
		case change.Report != nil:
			if at := now.Add(-change.Report.Age()); at.After(record.lastActive) {
				record.lastActive = at
			}
			if change.Kind == coordination.Wakes {
				record.wake = change.Revision
				enqueue(record, true)
			}
		}
	}
	if nodesChanged {
		c.updateVerdict()
	}
}

func (c *serviceCache) record(ip netip.Addr) *serviceRecord {
	if c.records[ip] == nil {
		c.records[ip] = new(serviceRecord)
	}
	return c.records[ip]
}

func (c *serviceCache) setEntry(ip netip.Addr, entry *coordination.Service, revision int64, deleted bool) {
	record := c.record(ip)
	if record.entry == nil {
		record.lastActive = time.Now() // Nobody was watching it before.
	} else {
		old := workloadOf(record.entry)
		c.byWorkload[old] = slices.DeleteFunc(c.byWorkload[old], func(other netip.Addr) bool { return other == ip })
		if len(c.byWorkload[old]) == 0 {
			delete(c.byWorkload, old)
		}
	}
	record.entry, record.revision, record.lastRevision = entry, revision, revision
	if deleted {
		record.revision = 0
	} else if entry != nil {
		c.byWorkload[workloadOf(entry)] = append(c.byWorkload[workloadOf(entry)], ip)
	}
}

// updateQuorum applies a change to the nodes, and enqueues the workloads that the new verdict affects.
func (c *serviceCache) updateQuorum(change func(*quorum)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(c.quorum)
	c.updateVerdict()
}

func (c *serviceCache) updateVerdict() {
	old := c.verdict
	c.verdict = c.quorum.verdict(time.Now())
	if c.verdict == old {
		return
	}
	for workload, phase := range c.waiting {
		if announced := phase == sleep.Announced; announced || c.verdict.blocked != old.blocked {
			c.enqueue(workload, announced)
		}
	}
}

// A snapshot is a copy of what the cache has about one workload.
type snapshot struct {
	// records has the workload's entries, and the records of the addresses that it should have.
	records map[netip.Addr]serviceRecord
	verdict verdict
	lastGap time.Time
}

func (c *serviceCache) snapshot(workload ref, ips []netip.Addr) snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	seen := snapshot{records: map[netip.Addr]serviceRecord{}, verdict: c.verdict, lastGap: c.quorum.lastGap}
	for _, ip := range slices.Concat(ips, c.byWorkload[workload]) {
		seen.records[ip] = *c.record(ip)
	}
	return seen
}

// notifyOnVerdict sets which changes of the verdict enqueue a workload. It enqueues the workload at
// once if the verdict has changed since the snapshot.
func (c *serviceCache) notifyOnVerdict(workload ref, seen snapshot, phase sleep.Phase, blocked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if phase != sleep.Announced && !blocked {
		delete(c.waiting, workload)
		return
	}
	c.waiting[workload] = phase
	if c.verdict != seen.verdict {
		c.enqueue(workload, phase == sleep.Announced)
	}
}

// An entryWrite changes some of one workload's entries in one transaction.
type entryWrite struct {
	// entries has nil for those to delete.
	entries                                map[netip.Addr]*coordination.Service
	clearWakeRequests, failIfWakeRequested bool
}

// commit fails with errStale unless the term lasts and the entries are still as in the snapshot.
func (c *serviceCache) commit(ctx context.Context, seen snapshot, w entryWrite) error {
	conditions, ops := []clientv3.Cmp{c.fence}, []clientv3.Op(nil)
	for ip, entry := range w.entries {
		key, wake := coordination.List.Key(ip), coordination.Wakes.Key(ip)
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(key), "=", seen.records[ip].revision))
		if w.failIfWakeRequested {
			conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(wake), "=", 0))
		}
		if entry == nil {
			ops = append(ops, clientv3.OpDelete(key), clientv3.OpDelete(coordination.Activity.Key(ip)))
		} else {
			ops = append(ops, clientv3.OpPut(key, coordination.Encode(entry)))
		}
		if entry == nil || w.clearWakeRequests {
			ops = append(ops, clientv3.OpDelete(wake))
		}
	}
	result, err := c.etcd.Txn(ctx).If(conditions...).Then(ops...).Commit()
	if err != nil {
		return fmt.Errorf("writing the service list: %w", err)
	} else if !result.Succeeded {
		return errStale
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for ip, entry := range w.entries {
		if revision := result.Header.Revision; revision > c.record(ip).lastRevision {
			c.setEntry(ip, entry, revision, entry == nil)
		}
		if w.clearWakeRequests {
			c.record(ip).wakeCleared = result.Header.Revision
		}
	}
	return nil
}

// deleteOrphans deletes what nodes wrote about Services that had just left the list.
func (c *serviceCache) deleteOrphans(ctx context.Context) error {
	var orphans []netip.Addr
	c.mu.Lock()
	for ip, record := range c.records {
		if record.revision == 0 {
			orphans = append(orphans, ip)
		}
	}
	c.mu.Unlock()

	for _, ip := range orphans {
		_, err := c.etcd.Txn(ctx).If(c.fence, clientv3.Compare(clientv3.ModRevision(coordination.List.Key(ip)), "=", 0)).
			Then(clientv3.OpDelete(coordination.Activity.Key(ip)), clientv3.OpDelete(coordination.Wakes.Key(ip))).Commit()
		if err != nil {
			return fmt.Errorf("deleting stray keys: %w", err)
		}
		c.mu.Lock()
		if c.record(ip).revision == 0 {
			delete(c.records, ip)
		}
		c.mu.Unlock()
	}
	return nil
}
