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

	"github.com/warren-rde/warren/internal/coordination"
)

// errStale means that what a step was decided from has changed since.
var errStale = errors.New("it has changed in the meantime")

// A board is the leader's copy of what is in etcd, with the times by its own clock
// at which it learnt of it.
type board struct {
	etcd  *clientv3.Client
	fence clientv3.Cmp
	// review has a workload looked at, and urgently if clients may be waiting.
	review func(workload ref, urgent bool)

	mu         sync.Mutex
	cards      map[netip.Addr]*card
	byWorkload map[ref][]netip.Addr
	quorum     *quorum
	verdict    verdict
	// announced and blocked have the workloads that wait on the verdict.
	announced, blocked map[ref]bool
}

// A card is one Service's keys.
type card struct {
	// entry is nil while the key is absent or unreadable, and revision 0 only while it is absent.
	entry    *coordination.Service
	revision int64
	// heard is the latest revision of the entry that the card reflects, its deletion included.
	heard int64
	// wake is the revision of the last request for one, which counts if it is after answered.
	wake, answered int64
	lastActive     time.Time
}

func workloadOf(entry *coordination.Service) ref {
	workload, _ := parseReference(entry.Namespace, entry.Workload) // One that is invalid is found to be missing.
	return workload
}

// apply takes in a batch from etcd.
func (b *board) apply(batch coordination.Batch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for _, change := range batch.Changes {
		if change.Kind == coordination.Nodes {
			b.quorum.setHeartbeat(change.Node, change.Heartbeat, now)
			continue
		}
		c := b.card(change.IP)
		switch {
		case change.Kind == coordination.List && change.Revision > c.heard:
			if c.entry != nil {
				b.review(workloadOf(c.entry), false)
			}
			if b.setEntry(change.IP, change.Service, change.Revision, change.Deleted); c.entry != nil {
				b.review(workloadOf(c.entry), false)
			}
		case change.Report != nil:
			if at := now.Add(-change.Report.Age()); at.After(c.lastActive) {
				c.lastActive = at
			}
			if change.Kind == coordination.Wakes {
				if c.wake = change.Revision; c.entry != nil {
					b.review(workloadOf(c.entry), true)
				}
			}
		}
	}
	if slices.ContainsFunc(batch.Changes, func(c coordination.Change) bool { return c.Kind == coordination.Nodes }) {
		b.judge()
	}
}

func (b *board) card(ip netip.Addr) *card {
	if b.cards[ip] == nil {
		b.cards[ip] = new(card)
	}
	return b.cards[ip]
}

func (b *board) setEntry(ip netip.Addr, entry *coordination.Service, revision int64, deleted bool) {
	c := b.card(ip)
	if c.entry == nil {
		c.lastActive = time.Now() // Nobody was watching it before.
	} else {
		old := workloadOf(c.entry)
		if b.byWorkload[old] = slices.DeleteFunc(b.byWorkload[old], func(other netip.Addr) bool { return other == ip }); len(b.byWorkload[old]) == 0 {
			delete(b.byWorkload, old)
		}
	}
	if c.entry, c.revision, c.heard = entry, revision, revision; deleted {
		c.revision = 0
	} else if entry != nil {
		b.byWorkload[workloadOf(entry)] = append(b.byWorkload[workloadOf(entry)], ip)
	}
}

// changeQuorum is for news of nodes from Kubernetes, and for the passing of time.
func (b *board) changeQuorum(change func(*quorum)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(b.quorum)
	b.judge()
}

func (b *board) judge() {
	old := b.verdict
	b.verdict = b.quorum.verdict(time.Now())
	if b.verdict.blocked != old.blocked {
		for workload := range b.blocked {
			b.review(workload, false)
		}
	}
	if b.verdict.blocked != old.blocked || b.verdict.agreed != old.agreed {
		for workload := range b.announced {
			b.review(workload, true)
		}
	}
}

// A view is a copy of the board's part about one workload.
type view struct {
	// cards has those of its entries, and those of the addresses that it is to have.
	cards   map[netip.Addr]card
	verdict verdict
	blindAt time.Time
}

func (b *board) view(workload ref, ips []netip.Addr) view {
	b.mu.Lock()
	defer b.mu.Unlock()
	v := view{cards: map[netip.Addr]card{}, verdict: b.verdict, blindAt: b.quorum.blindAt}
	for _, ip := range slices.Concat(ips, b.byWorkload[workload]) {
		v.cards[ip] = *b.card(ip)
	}
	return v
}

// await notes which part of the verdict a workload waits on, having seen v.
func (b *board) await(workload ref, v view, announced, blocked bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.announced, workload)
	delete(b.blocked, workload)
	if announced {
		b.announced[workload] = true
	} else if blocked {
		b.blocked[workload] = true
	}
	if (announced || blocked) && b.verdict != v.verdict {
		b.review(workload, announced)
	}
}

// A write changes some of one workload's entries together.
type write struct {
	// entries has nil for those to delete.
	entries map[netip.Addr]*coordination.Service
	// answers deletes the requests for a wake, and unopposed fails if there is one.
	answers, unopposed bool
}

// store fails with errStale unless the entries are still as in v.
func (b *board) store(ctx context.Context, v view, w write) error {
	conditions, ops := []clientv3.Cmp{b.fence}, []clientv3.Op(nil)
	for ip, entry := range w.entries {
		key, wake := coordination.List.Key(ip), coordination.Wakes.Key(ip)
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(key), "=", v.cards[ip].revision))
		if w.unopposed {
			conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(wake), "=", 0))
		}
		if entry == nil {
			ops = append(ops, clientv3.OpDelete(key), clientv3.OpDelete(coordination.Activity.Key(ip)))
		} else {
			ops = append(ops, clientv3.OpPut(key, coordination.Encode(entry)))
		}
		if entry == nil || w.answers {
			ops = append(ops, clientv3.OpDelete(wake))
		}
	}
	result, err := b.etcd.Txn(ctx).If(conditions...).Then(ops...).Commit()
	if err != nil {
		return fmt.Errorf("writing the service list: %w", err)
	} else if !result.Succeeded {
		return errStale
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	for ip, entry := range w.entries {
		if revision := result.Header.Revision; revision > b.card(ip).heard {
			b.setEntry(ip, entry, revision, entry == nil)
		}
		if w.answers {
			b.card(ip).answered = result.Header.Revision
		}
	}
	return nil
}

// sweep deletes what nodes wrote about Services that had just left the list.
func (b *board) sweep(ctx context.Context) error {
	var strays []netip.Addr
	b.mu.Lock()
	for ip, c := range b.cards {
		if c.revision == 0 {
			strays = append(strays, ip)
		}
	}
	b.mu.Unlock()

	for _, ip := range strays {
		_, err := b.etcd.Txn(ctx).If(b.fence, clientv3.Compare(clientv3.ModRevision(coordination.List.Key(ip)), "=", 0)).
			Then(clientv3.OpDelete(coordination.Activity.Key(ip)), clientv3.OpDelete(coordination.Wakes.Key(ip))).Commit()
		if err != nil {
			return fmt.Errorf("deleting stray keys: %w", err)
		}
		b.mu.Lock()
		if b.card(ip).revision == 0 {
			delete(b.cards, ip)
		}
		b.mu.Unlock()
	}
	return nil
}
