package coordination

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/internal/backoff"
)

const (
	heartbeatSeconds = 10
	renewInterval    = 2 * time.Second
	// batchSize leaves room for nested operations under etcd's limit of 128.
	batchSize = 100
	// maxKnownRevisions is more Services than a node can watch.
	maxKnownRevisions = 1 << 16
	// errorLogInterval spaces out the errors of an etcd that stays away.
	errorLogInterval = 30 * time.Second
)

// MemberConfig configures a Member. All fields are required.
type MemberConfig struct {
	Client *clientv3.Client
	Node   string
	// Deliver receives the service list. Calling agree, at once or later, tells the leader that the
	// node has acted on each announcement up to that batch.
	Deliver func(ctx context.Context, batch Batch, agree func())
	// Pushed is told how many reports or wake requests etcd has taken.
	Pushed func(kind Kind, count int)
	// Connected is told when etcd is reached, and with the error when it is lost.
	Connected func(error)
	Logger    *slog.Logger
}

// A Member is one node's connection to etcd. It queues what it is given, one item for each Service, so
// none of its methods blocks.
type Member struct {
	config MemberConfig
	// urgent and routine each wake a sender, so that no wake waits behind reports.
	urgent, routine chan struct{}

	mu        sync.Mutex
	heartbeat Heartbeat
	// session counts the leases. An agreement is valid only under the lease in which it was made.
	session int
	wakes   map[netip.Addr]time.Time
	reports map[netip.Addr]report
}

type report struct {
	lastPacket time.Time
	steady     bool
}

// NewMember returns a Member whose heartbeat says that the node watches traffic from now on.
func NewMember(config MemberConfig) *Member {
	return &Member{
		config: config, urgent: make(chan struct{}, 1), routine: make(chan struct{}, 1),
		heartbeat: Heartbeat{NodeID: config.Node, WatchingSince: time.Now().UTC()},
		wakes:     map[netip.Addr]time.Time{}, reports: map[netip.Addr]report{},
	}
}

func (m *Member) queue(sender chan struct{}, change func()) {
	m.mu.Lock()
	change()
	m.mu.Unlock()
	select {
	case sender <- struct{}{}:
	default:
	}
}

// Wake asks for a wake, or refuses an announcement. It reaches etcd before any
// agreement that is given later.
func (m *Member) Wake(ip netip.Addr, lastPacket time.Time) {
	m.queue(m.urgent, func() { m.wakes[ip] = lastPacket })
}

// Report queues the time of a Service's last packet, until Flush. A report of
// steady traffic is left out if another node has made one since this node's last.
func (m *Member) Report(ip netip.Addr, lastPacket time.Time, steady bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reports[ip] = report{lastPacket, steady}
}

// Flush starts sending the queued reports.
func (m *Member) Flush() { m.queue(m.routine, func() {}) }

// SetProblem says why the node is missing traffic, or with "" that it no longer is.
func (m *Member) SetProblem(problem string) {
	m.queue(m.urgent, func() {
		if m.heartbeat.Problem != problem {
			m.heartbeat.Problem, m.heartbeat.WatchingSince = problem, time.Now().UTC()
		}
	})
}

// Run keeps the node connected to etcd until ctx ends, and then removes the heartbeat.
func (m *Member) Run(ctx context.Context) {
	retry := backoff.Backoff{Min: 200 * time.Millisecond, Max: 2 * time.Second}
	var lastLogged time.Time
	for live := true; live; live = retry.Wait(ctx) {
		began := time.Now()
		err := m.serve(ctx)
		if ctx.Err() != nil {
			return
		}
		m.config.Connected(err)
		if time.Since(began) > heartbeatSeconds*time.Second {
			retry.Reset()
		}
		if time.Since(lastLogged) > errorLogInterval {
			m.config.Logger.Error("coordination error; nothing sleeps or wakes until etcd is back", "error", err)
			lastLogged = time.Now()
		}
	}
}

// serve runs for as long as one lease lasts. Each call lists the Services again, because etcd may have
// been emptied or restored since the last.
func (m *Member) serve(ctx context.Context) error {
	client := m.config.Client
	request, cancel := context.WithTimeout(ctx, requestTimeout)
	lease, err := client.Grant(request, heartbeatSeconds)
	cancel()
	if err != nil {
		return fmt.Errorf("taking a lease at %v: %w", client.Endpoints(), err)
	}
	defer func() {
		if ctx.Err() != nil {
			request, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_, _ = client.Revoke(request, lease.ID) // It runs out soon anyway.
		}
	}()

	var session int
	m.queue(m.urgent, func() {
		m.session++
		session, m.heartbeat.Agreed = m.session, 0
	})
	m.Flush()
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return m.renew(running, lease.ID) })
	group.Go(func() error { return m.sendUrgent(running, lease.ID) })
	group.Go(func() error { return m.sendReports(running) })
	group.Go(func() error {
		return Follow(running, client, Prefix+string(List), func(batch Batch) {
			m.config.Deliver(running, batch, func() { m.agree(session, batch.Revision) })
			if batch.Ends {
				m.config.Connected(nil)
			}
		})
	})
	return group.Wait()
}

func (m *Member) agree(session int, revision int64) {
	m.queue(m.urgent, func() {
		if session == m.session {
			m.heartbeat.Agreed = max(m.heartbeat.Agreed, revision)
		}
	})
}

// renew keeps the lease alive. It tolerates one failure, which happens when a member of etcd is
// replaced. It also fails if the heartbeat has been deleted, so that the next lease writes it again.
func (m *Member) renew(ctx context.Context, lease clientv3.LeaseID) error {
	for failed := false; ; {
		if !backoff.Sleep(ctx, renewInterval) {
			return ctx.Err()
		}
		request, cancel := context.WithTimeout(ctx, renewInterval)
		err := m.renewOnce(request, lease)
		cancel()
		if err != nil && (failed || errors.Is(err, rpctypes.ErrLeaseNotFound)) {
			return fmt.Errorf("renewing the heartbeat: %w", err)
		}
		failed = err != nil
	}
}

func (m *Member) renewOnce(ctx context.Context, lease clientv3.LeaseID) error {
	if _, err := m.config.Client.KeepAliveOnce(ctx, lease); err != nil {
		return err
	}
	found, err := m.config.Client.Get(ctx, m.key(), clientv3.WithCountOnly(), clientv3.WithSerializable())
	if err == nil && found.Count == 0 {
		return errors.New("its key is gone")
	}
	return err
}

func (m *Member) key() string { return Prefix + string(Nodes) + m.config.Node }

func (m *Member) sendUrgent(ctx context.Context, lease clientv3.LeaseID) error {
	for sent := (Heartbeat{}); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-m.urgent:
		}
		m.mu.Lock()
		wakes, heartbeat := maps.Clone(m.wakes), m.heartbeat
		m.mu.Unlock()

		var ops []clientv3.Op
		for ip, lastPacket := range wakes {
			value := m.encodeReport(lastPacket)
			ops = append(ops, clientv3.OpPut(Wakes.Key(ip), value), clientv3.OpPut(Activity.Key(ip), value))
		}
		if heartbeat != sent {
			ops = append(ops, clientv3.OpPut(m.key(), Encode(&heartbeat), clientv3.WithLease(lease)))
		}
		for batch := range slices.Chunk(ops, batchSize) {
			if _, err := m.commit(ctx, batch); err != nil {
				return fmt.Errorf("writing the heartbeat and wake requests: %w", err)
			}
		}
		sent = heartbeat
		m.mu.Lock()
		maps.DeleteFunc(m.wakes, func(ip netip.Addr, lastPacket time.Time) bool { return wakes[ip].Equal(lastPacket) })
		m.mu.Unlock()
		m.config.Pushed(Wakes, len(wakes))
	}
}

// sendReports may lose reports to an error. That is safe: a report only prevents a needless
// announcement, and every node checks an announcement against the traffic that it has seen itself.
func (m *Member) sendReports(ctx context.Context) error {
	// revisions has the revision of each key when this node last wrote or read it.
	revisions := map[netip.Addr]int64{}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-m.routine:
		}
		m.mu.Lock()
		reports := m.reports
		m.reports = map[netip.Addr]report{}
		m.mu.Unlock()
		if len(revisions) > maxKnownRevisions {
			clear(revisions) // Most of them are gone.
		}

		for ips := range slices.Chunk(slices.Collect(maps.Keys(reports)), batchSize) {
			if err := m.sendBatch(ctx, ips, reports, revisions); err != nil {
				return fmt.Errorf("reporting activity: %w", err)
			}
		}
	}
}

func (m *Member) sendBatch(ctx context.Context, ips []netip.Addr, reports map[netip.Addr]report, revisions map[netip.Addr]int64) error {
	ops := make([]clientv3.Op, len(ips))
	for i, ip := range ips {
		key := Activity.Key(ip)
		ops[i] = clientv3.OpPut(key, m.encodeReport(reports[ip].lastPacket))
		if reports[ip].steady && revisions[ip] != 0 {
			unchanged := clientv3.Compare(clientv3.ModRevision(key), "<", revisions[ip]+1)
			ops[i] = clientv3.OpTxn([]clientv3.Cmp{unchanged}, []clientv3.Op{ops[i]}, nil)
		}
	}
	result, err := m.commit(ctx, ops)
	if err != nil {
		return err
	}
	written := 0
	for i, ip := range ips {
		revisions[ip] = result.Header.Revision
		if nested := result.Responses[i].GetResponseTxn(); nested == nil || nested.Succeeded {
			written++
		}
	}
	m.config.Pushed(Activity, written)
	return nil
}

func (m *Member) encodeReport(lastPacket time.Time) string {
	now := time.Now()
	return Encode(&Report{
		Data:        ReportData{lastPacket.UTC().Truncate(time.Millisecond), now.Sub(lastPacket).Milliseconds()},
		LastUpdated: now.UTC().Truncate(time.Millisecond), NodeID: m.config.Node,
	})
}

func (m *Member) commit(ctx context.Context, ops []clientv3.Op) (*clientv3.TxnResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return m.config.Client.Txn(ctx).Then(ops...).Commit()
}
