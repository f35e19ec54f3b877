// Package services is the leader's part in scaling annotated Kubernetes
// Services to zero. It keeps the service list in etcd for the node daemons, hears
// from them, and scales Deployments and StatefulSets.
//
// What must last is in Kubernetes: a workload that was put to sleep carries its
// previous count. The service list can be made again from that.
package services

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/coordination"
)

const (
	// workers is how many workloads are reviewed at once. Most of a review is waiting.
	workers       = 16
	reviewTimeout = 10 * time.Second
	syncTimeout   = 2 * time.Minute
	// reachInterval is how often a leader makes sure that it can see Kubernetes,
	// about which a watch says nothing.
	reachInterval = 5 * time.Second
	sweepInterval = time.Minute
)

// Config is what a Scaler works with.
type Config struct {
	REST *rest.Config
	Etcd *clientv3.Client
	// Name is this process's, for the entries that it writes.
	Name string
	// Alone says that no daemon but this node's shares Etcd.
	Alone bool
	// DryRun puts nothing to sleep. KeepAwake also wakes all that was put to sleep.
	DryRun, KeepAwake bool
	// WakeTimeout is how long clients are held for a pod to become ready.
	WakeTimeout time.Duration

	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

// A Scaler does nothing until it leads.
type Scaler struct {
	config  Config
	api     client.Client
	core    *corev1client.CoreV1Client
	metrics *metrics
	logger  *slog.Logger
}

// New does not contact Kubernetes or etcd.
func New(config Config) (_ *Scaler, err error) {
	s := &Scaler{config: config, logger: config.Logger}
	if s.api, err = client.New(config.REST, client.Options{}); err != nil {
		return nil, err
	}
	if s.core, err = corev1client.NewForConfig(config.REST); err != nil {
		return nil, err
	}
	s.metrics = newMetrics(config.Registerer)
	return s, nil
}

// A term is a Scaler's state while it leads.
type term struct {
	*Scaler
	cluster *cluster
	board   *board
	queue   priorityqueue.PriorityQueue[ref]
	events  record.EventRecorder

	mu       sync.Mutex
	memories map[ref]*memory
}

// Lead serves the Services of some namespaces, or with none of all. It returns only
// with an error, after which it can be called again.
func (s *Scaler) Lead(ctx context.Context, elected election.Term, namespaces []string) (err error) {
	defer s.metrics.endTerm()
	group, ctx := errgroup.WithContext(ctx)
	t := &term{Scaler: s, memories: map[ref]*memory{}}
	t.queue = priorityqueue.New("", func(o *priorityqueue.Opts[ref]) {
		o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[ref](10*time.Millisecond, 10*time.Second)
	})
	context.AfterFunc(ctx, t.queue.ShutDown)
	t.board = &board{
		etcd: s.config.Etcd, fence: elected.Fence(), review: t.enqueue, quorum: newQuorum(s.config.Alone, time.Now()),
		cards: map[netip.Addr]*card{}, byWorkload: map[ref][]netip.Addr{}, announced: map[ref]bool{}, blocked: map[ref]bool{},
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: s.core.Events("")})
	t.events = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "warren"})

	group.Go(func() error {
		if err := t.start(ctx, group, namespaces); err != nil {
			return err
		}
		s.metrics.board.Store(t.board)
		for range workers {
			group.Go(func() error { return t.work(ctx) })
		}
		return t.upkeep(ctx)
	})
	return group.Wait()
}

// start returns once the board and the cache have everything.
func (t *term) start(ctx context.Context, group *errgroup.Group, namespaces []string) (err error) {
	if err := t.reach(ctx); err != nil {
		return err
	}
	if t.cluster, err = newCluster(ctx, t.config.REST, namespaces); err != nil {
		return fmt.Errorf("watching Kubernetes: %w", err)
	}
	synced, err := t.cluster.watch(ctx, t.board)
	if err != nil {
		return err
	}
	listed, markListed := context.WithCancel(context.WithoutCancel(ctx))
	defer markListed()
	group.Go(func() error { return t.cluster.cache.Start(ctx) })
	group.Go(func() error {
		return coordination.Follow(ctx, t.config.Etcd, coordination.Prefix, func(batch coordination.Batch) {
			if t.board.apply(batch); batch.Ends {
				markListed()
			}
		})
	})

	patience, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if !toolscache.WaitForCacheSync(patience.Done(), append(synced, func() bool { return listed.Err() != nil })...) {
		return errors.New("cannot list Services, EndpointSlices, Deployments, StatefulSets and Nodes; check the scaler's RBAC")
	}
	return nil
}

func (t *term) reach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	if err := t.api.List(ctx, &corev1.NodeList{}, client.Limit(1)); err != nil {
		return fmt.Errorf("listing Nodes: %w", err)
	}
	return nil
}

func (t *term) upkeep(ctx context.Context) error {
	reach, sweep := time.NewTicker(reachInterval), time.NewTicker(sweepInterval)
	defer reach.Stop()
	defer sweep.Stop()
	for {
		t.board.changeQuorum(func(*quorum) {}) // A node may now have been NotReady for long enough.
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-reach.C:
			err = t.reach(ctx)
		case <-sweep.C:
			err = t.board.sweep(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (t *term) enqueue(r ref, urgent bool) {
	priority := 0
	if urgent {
		priority = 1
	}
	t.queue.AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, r)
}

func (t *term) work(ctx context.Context) error {
	for {
		r, priority, shutDown := t.queue.GetWithPriority()
		if shutDown || ctx.Err() != nil {
			return ctx.Err()
		}
		attempt, cancel := context.WithTimeout(ctx, reviewTimeout)
		after, err := t.review(attempt, r)
		cancel()
		if err != nil {
			if ctx.Err() == nil && !errors.Is(err, errStale) && !apierrors.IsConflict(err) {
				t.metrics.failures.Inc()
				t.logger.Warn("cannot scale a Service; trying again", "namespace", r.namespace, "workload", r.String(), "error", err)
			}
			t.queue.AddWithOpts(priorityqueue.AddOpts{RateLimited: true, Priority: &priority}, r)
		} else if t.queue.Forget(r); after > 0 {
			t.queue.AddAfter(r, after)
		}
		t.queue.Done(r)
	}
}

// leads fails unless the term still lasts.
func (t *term) leads(ctx context.Context) error {
	result, err := t.config.Etcd.Txn(ctx).If(t.board.fence).Then(clientv3.OpGet(election.Key, clientv3.WithCountOnly())).Commit()
	if err == nil && !result.Succeeded {
		return errors.New("this is no longer the leader")
	}
	return err
}

func (t *term) recall(r ref) *memory {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.memories[r] == nil {
		t.memories[r] = new(memory)
	}
	return t.memories[r]
}

func (t *term) forget(r ref) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.memories, r)
}

// Run campaigns among the node daemons and scales while it leads, until ctx ends.
// It is for an installation without a control plane.
func (s *Scaler) Run(ctx context.Context) { s.run(ctx, nil) }

func (s *Scaler) run(ctx context.Context, namespaces []string) {
	election.Run(ctx, s.config.Etcd, s.config.Name, s.logger, func(ctx context.Context, elected election.Term) {
		s.logger.Info("Became leader", "node", s.config.Name)
		err := s.Lead(ctx, elected, namespaces)
		if ctx.Err() != nil {
			s.logger.Info("no longer the leader")
			return
		}
		s.logger.Error("coordination error; resigning as leader", "error", err)
		backoff.Sleep(ctx, time.Second)
	})
}
