// Package services is the leader's part in scaling annotated Kubernetes Services to zero. It keeps the
// service list in etcd for the node daemons, reads their reports, and scales Deployments and
// StatefulSets. What must last is in Kubernetes: a sleeping workload carries its previous replica
// count, and the service list can be rebuilt from that.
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
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/sleep/replicas"
	"github.com/warren-rde/warren/controlplane/workqueue"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/coordination"
)

const (
	// workers is how many workloads are reconciled at once. A reconciliation mostly waits for answers.
	workers          = 16
	reconcileTimeout = 10 * time.Second
	// pingInterval is how often a leader checks that it can reach Kubernetes, which a watch does not
	// show.
	pingInterval   = 5 * time.Second
	orphanInterval = time.Minute
)

// Config configures a Scaler.
type Config struct {
	REST *rest.Config
	Etcd *clientv3.Client
	// Name identifies this process in the election and in the entries that it writes.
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

// A Scaler puts annotated Services to sleep and wakes them, while its process is the leader.
type Scaler struct {
	config  Config
	api     client.Client
	core    *corev1client.CoreV1Client
	metrics *metrics
	logger  *slog.Logger
}

// New returns a Scaler without contacting Kubernetes or etcd.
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
	kube   *kubeCache
	etcd   *serviceCache
	writer replicas.Writer
	queue  *workqueue.Queue[ref]
	events record.EventRecorder
	// states has a *workloadState for each ref.
	states sync.Map
}

// Lead scales the Services of some namespaces, or of all if none is given. It returns only with an
// error, and may then be called again.
func (s *Scaler) Lead(ctx context.Context, elected election.Term, namespaces []string) (err error) {
	defer s.metrics.endTerm()
	t := &term{Scaler: s, writer: newWriter(s.api, leads(s.config.Etcd, elected))}
	if err := t.ping(ctx); err != nil {
		return err
	}
	if t.kube, err = newKubeCache(ctx, s.config.REST, namespaces); err != nil {
		return fmt.Errorf("watching Kubernetes: %w", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	t.queue = workqueue.New(ctx, workqueue.Config[ref]{
		Reconcile: t.reconcile, Failed: t.logFailure,
		Workers: workers, Timeout: reconcileTimeout, MinRetry: 10 * time.Millisecond, MaxRetry: 10 * time.Second,
	})
	t.etcd = &serviceCache{
		etcd: s.config.Etcd, fence: elected.Fence(), enqueue: t.queue.Add, quorum: newQuorum(s.config.Alone, time.Now()),
		records: map[netip.Addr]*serviceRecord{}, byWorkload: map[ref][]netip.Addr{}, waiting: map[ref]sleep.Phase{},
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: s.core.Events("")})
	t.events = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "warren"})

	listed := make(chan struct{})
	group.Go(func() error {
		return coordination.Follow(ctx, s.config.Etcd, coordination.Prefix, func(batch coordination.Batch) {
			t.etcd.apply(batch)
			if batch.Ends {
				close(listed)
			}
		})
	})
	group.Go(func() error {
		return t.kube.watch(ctx, t.etcd, func(watching context.Context) error {
			select {
			case <-listed: // Both caches are full.
			case <-watching.Done():
				return watching.Err()
			}
			s.metrics.cache.Store(t.etcd)
			group.Go(func() error { t.queue.Run(ctx); return nil })
			return t.upkeep(watching)
		})
	})
	return group.Wait()
}

func (t *term) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	if err := t.api.List(ctx, &corev1.NodeList{}, client.Limit(1)); err != nil {
		return fmt.Errorf("listing Nodes: %w", err)
	}
	return nil
}

func (t *term) upkeep(ctx context.Context) error {
	ping, orphans := time.NewTicker(pingInterval), time.NewTicker(orphanInterval)
	defer ping.Stop()
	defer orphans.Stop()
	for {
		t.etcd.updateQuorum(func(*quorum) {}) // A node may now have been NotReady for long enough.
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ping.C:
			err = t.ping(ctx)
		case <-orphans.C:
			err = t.etcd.deleteOrphans(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// logFailure ignores a lost race, which is routine.
func (t *term) logFailure(r ref, err error) {
	if !errors.Is(err, errStale) && !apierrors.IsConflict(err) {
		t.metrics.failures.Inc()
		t.logger.Warn("cannot scale a Service; trying again", "namespace", r.namespace, "workload", r.String(), "error", err)
	}
}

// errNotLeading means that a write was not attempted, because this process may have been deposed.
var errNotLeading = errors.New("this may no longer be the leader")

// leads returns a function that fails with errNotLeading unless the term still lasts.
func leads(etcd *clientv3.Client, elected election.Term) func(context.Context) error {
	return func(ctx context.Context) error {
		result, err := etcd.Txn(ctx).If(elected.Fence()).Then(clientv3.OpGet(election.Key, clientv3.WithCountOnly())).Commit()
		if err != nil || !result.Succeeded {
			return errors.Join(errNotLeading, err)
		}
		return nil
	}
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
