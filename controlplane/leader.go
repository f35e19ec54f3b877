package controlplane

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/apiserver"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/runtime/kube"
	"github.com/warren-rde/warren/controlplane/sleep/services"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/kubestore"
	"github.com/warren-rde/warren/internal/backoff"
)

const (
	// maxMirrorLag is how long a leader waits to see its own write. One that is
	// blind for longer makes way for a replica that is not.
	maxMirrorLag = 10 * time.Second
	// tokenPruneInterval is how long the record of a deleted RDEAgent's tokens
	// stays in Kubernetes.
	tokenPruneInterval = 5 * time.Second
	// reachInterval is how often a leader makes sure that it can see Kubernetes,
	// about which a watch says nothing.
	reachInterval = 5 * time.Second
	// releaseInterval is how soon a leader that scales no Services tries again to wake those that sleep.
	releaseInterval = 30 * time.Second
)

// A leader does the work that needs a single writer.
type leader struct {
	store *store.Store
	etcd  *clientv3.Client
	// cluster is nil outside Kubernetes.
	cluster   *Cluster
	authority *identity.Authority
	view      *view
	api       *apiserver.Server
	portFree  func(uint16) bool
	metrics   *metrics
	// services is nil unless annotated Services are to sleep.
	services *services.Scaler
	logger   *slog.Logger
}

// A statusWriter returns once the view has what it wrote. It hands back the
// writes that were refused for reasons of their own.
type statusWriter func(context.Context, []store.StatusWrite) (refused []store.StatusWrite, err error)

// lead serves one term. After any error it resigns, because the next term
// starts by making sure of what is stored.
func (l *leader) lead(ctx context.Context, term election.Term) {
	l.metrics.terms.Inc()
	l.metrics.leading.Set(1)
	defer l.metrics.leading.Set(0)
	l.logger.Info("Became leader")

	err := l.serve(ctx, term)
	if ctx.Err() != nil {
		l.logger.Info("no longer the leader")
		return
	}
	l.metrics.failures.Inc()
	l.logger.Warn("resigning as leader", "error", err)
	if l.cluster != nil {
		backoff.Sleep(ctx, kubernetesRetryDelay)
	} else {
		backoff.Sleep(ctx, retryDelay)
	}
}

// serve plans only from a view that has all earlier writes, its own and its
// predecessors', and so needs no record of what is pending.
func (l *leader) serve(ctx context.Context, term election.Term) (err error) {
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop(nil)

	var reached kubestore.Installation
	if l.cluster != nil {
		if reached, err = l.cluster.store.Reach(ctx); err != nil {
			return err
		}
		running.Go(func() { stop(l.watchReach(ctx, reached)) })
	}

	leads := func(ctx context.Context) error { return l.store.Holds(ctx, term.Fence()) }
	write, err := l.newStatusWriter(ctx, term, reached, leads)
	if err != nil {
		return err
	}
	var planner *fleet.Planner
	scaling := &scaling{leader: l, woken: map[types.UID]time.Time{}}
	l.view.change(func(f *fleet.Fleet) { planner, scaling.plan = f.StartPlanning(l.portFree), f.StartScaling() })
	defer l.view.change(func(f *fleet.Fleet) {
		f.StopPlanning()
		f.StopScaling()
	})
	running.Go(func() { stop(scaling.run(ctx, term)) })
	running.Go(func() { l.newChronicle().run(ctx, term.Fence()) })

	// Pruning needs no fence: what it deletes is of no use to any leader.
	running.Go(func() {
		l.repeat(ctx, upkeepInterval, "cannot prune expired revocations", l.authority.PruneRevocations)
	})
	if l.cluster != nil {
		config := l.operatorConfig(planner, reached, leads)
		scaling.connect(&config)
		operate := func(ctx context.Context) error { return kube.Run(ctx, config) }
		running.Go(func() { l.repeat(ctx, kubernetesRetryDelay, "the operator failed; starting it again", operate) })
		running.Go(func() {
			l.repeat(ctx, tokenPruneInterval, "cannot prune deleted RDEAgents' tokens", l.cluster.store.PruneTokens)
		})
		for _, namespace := range reached.Scopes() {
			follow := func(ctx context.Context) error { return l.api.FollowTemplates(ctx, l.cluster.objects, namespace) }
			running.Go(func() { l.repeat(ctx, reachInterval, "cannot follow WorkspaceTemplates", follow) })
		}
	}
	if l.services != nil {
		scale := func(ctx context.Context) error { return l.services.Lead(ctx, term, reached.Watched) }
		running.Go(func() {
			l.repeat(ctx, kubernetesRetryDelay, "coordination error; starting the scaler of Services again", scale)
		})
	} else if l.cluster != nil {
		release := func(ctx context.Context) error {
			return services.Release(ctx, l.cluster.operator.REST, l.etcd, term, l.logger)
		}
		running.Go(func() { l.repeat(ctx, releaseInterval, "cannot wake the Services that were left asleep", release) })
	}
	for {
		writes, err := l.plan(ctx, planner)
		if err != nil {
			return err
		}
		refused, err := write(ctx, writes)
		if err != nil {
			return err
		}
		l.view.change(func(*fleet.Fleet) { planner.Refused(refused) })
	}
}

// watchReach returns why a term that began with these namespaces must end.
func (l *leader) watchReach(ctx context.Context, reached kubestore.Installation) error {
	for _, namespace := range l.cluster.operator.Installation.Watched {
		if !slices.Contains(reached.Watched, namespace) {
			l.logger.Warn("leaving out a namespace: it is gone, or Warren has no Role in it", "namespace", namespace)
		}
	}
	for backoff.Sleep(ctx, reachInterval) {
		if now, err := l.cluster.store.Reach(ctx); err != nil {
			return err
		} else if !slices.Equal(now.Watched, reached.Watched) {
			return errors.New("the namespaces that it may read have changed")
		}
	}
	return nil
}

// newStatusWriter returns once the view has all that was stored before the term.
func (l *leader) newStatusWriter(ctx context.Context, term election.Term, reached kubestore.Installation, leads func(context.Context) error) (statusWriter, error) {
	writer, err := l.store.NewStatusWriter(ctx, term.Fence())
	if err != nil {
		return nil, err
	}
	// Kubernetes needs this too: status describes the sessions, which are in etcd.
	if err := l.view.catchUp(ctx, writer.Revision()); err != nil {
		return nil, err
	}
	if l.cluster != nil {
		writer, err := l.cluster.store.NewStatusWriter(ctx, reached, leads)
		if err != nil {
			return nil, err
		}
		return writer.Write, nil
	}
	return func(ctx context.Context, writes []store.StatusWrite) ([]store.StatusWrite, error) {
		if err := writer.Write(ctx, writes); err != nil {
			return nil, err
		}
		return nil, l.view.catchUp(ctx, writer.Revision())
	}, nil
}

// plan waits for something to review, and returns one batch.
func (l *leader) plan(ctx context.Context, planner *fleet.Planner) ([]store.StatusWrite, error) {
	idle, cancel := context.WithTimeout(ctx, fleet.PortRetryInterval)
	defer cancel()
	_ = l.view.await(idle, func() bool { return !planner.Idle() }) // A timeout is the time to retry ports.

	l.view.mu.Lock()
	defer l.view.mu.Unlock()
	return planner.Next(time.Now()), context.Cause(ctx)
}

func (l *leader) operatorConfig(planner *fleet.Planner, reached kubestore.Installation, leads func(context.Context) error) kube.Config {
	config := l.cluster.operator
	config.Installation, config.Metrics = reached, l.metrics.operator
	config.CA, config.Leads, config.AdmitToken = l.authority.CAPEM(), leads, l.cluster.store.AdmitToken
	config.MeshAddresses = func() (addresses []netip.AddrPort) {
		l.view.mu.Lock()
		defer l.view.mu.Unlock()
		return l.view.fleet.MeshAddresses()
	}
	config.Report = func(uid types.UID, kind string, condition *metav1.Condition) {
		l.view.change(func(*fleet.Fleet) { planner.Report(uid, kind, condition) })
	}
	return config
}

// repeat runs a chore now, and again after each pause, until ctx ends.
func (l *leader) repeat(ctx context.Context, interval time.Duration, complaint string, chore func(context.Context) error) {
	for live := true; live; live = backoff.Sleep(ctx, interval) {
		if err := chore(ctx); err != nil && ctx.Err() == nil {
			l.metrics.failures.Inc()
			l.logger.Warn(complaint, "error", err)
		}
	}
}
