package controlplane

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/warren-rde/warren/controlplane/auth/acmecert"
	"github.com/warren-rde/warren/controlplane/auth/httpscert"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/routing"
	xdsserver "github.com/warren-rde/warren/xds/server"
)

// settleTimeout is the most that a write to the API waits for its effect.
const settleTimeout = 2 * time.Second

// A certificateSource returns the same pointer until the certificate changes.
type certificateSource interface {
	Pair(exactHosts []string) (*httpscert.Pair, error)
}

// A view is this replica's copy of the stored state, which it keeps xDS in
// step with.
type view struct {
	authority  *identity.Authority
	xds        *xdsserver.Server
	gate       *gate
	logger     *slog.Logger
	kubernetes bool

	mu           sync.Mutex
	fleet        *fleet.Fleet
	certificates certificateSource
	certificate  *httpscert.Pair
	// internals is set on Kubernetes, before the first delivery.
	internals *httpscert.Issued
	internal  *httpscert.Pair
	// acme, if there is one, is also set before that.
	acme *acmecert.Keeper
	// revision is what fleet and xDS have reached. It is zero while etcd is away.
	revision int64
	// advanced is closed, and replaced, after each change.
	advanced chan struct{}
}

func newView(settings fleet.Settings, authority *identity.Authority, certificates certificateSource, x *xdsserver.Server, gate *gate, logger *slog.Logger) *view {
	return &view{
		authority: authority, xds: x, gate: gate, logger: logger, kubernetes: settings.Kubernetes,
		fleet: fleet.New(settings), certificates: certificates, advanced: make(chan struct{}),
	}
}

// follow mirrors etcd until ctx ends or the data there cannot be used. While
// etcd is away the gate is shut, so that gateways move to another replica.
func (v *view) follow(ctx context.Context, st *store.Store) error {
	mirror := st.NewMirror(v.logger, v.deliver)
	for {
		err := mirror.Follow(ctx)
		v.mu.Lock()
		wasInTouch := v.revision != 0
		v.revision = 0
		v.mu.Unlock()
		if errors.Is(err, store.ErrIncompatible) {
			return err
		}
		v.gate.shut("this control plane has lost etcd")
		if wasInTouch && ctx.Err() == nil {
			v.logger.Warn("lost etcd; turning gateways away until it is back", "error", err)
		}
		if !backoff.Sleep(ctx, retryDelay) {
			return nil
		}
	}
}

func (v *view) deliver(changes []store.Change, revision int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.fleet.Apply(changes...)
	v.fleet.NoteUses(time.Now())
	v.publish()
	if v.revision == 0 {
		v.gate.open()
		v.logger.Info("loaded the configuration from etcd", "revision", revision)
	}
	v.revision = revision
	v.advance()
}

// deliverFromCluster takes what is stored in Kubernetes. Its first call must come
// before etcd's, which opens the gate.
func (v *view) deliverFromCluster(changes []store.Change) {
	v.change(func(f *fleet.Fleet) {
		f.Apply(changes...)
		// Without the sessions in etcd, every workload would seem offline.
		if v.revision != 0 {
			f.NoteUses(time.Now())
		}
		v.publish()
	})
}

// change calls edit with mu held, and has all who await look again.
func (v *view) change(edit func(*fleet.Fleet)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	edit(v.fleet)
	v.advance()
}

func (v *view) advance() {
	close(v.advanced)
	v.advanced = make(chan struct{})
}

// refresh publishes the HTTPS certificate if there is a new one.
func (v *view) refresh() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.revision != 0 {
		v.publish()
	}
}

// publish passes on what has changed. The caller holds mu.
func (v *view) publish() {
	update := routing.Update{Workloads: v.fleet.TakeWorkloads()}
	if v.acme != nil {
		v.acme.Follow(update.Workloads)
	}
	certificate, internal := v.renew(v.certificates, v.fleet.ExactHosts(), v.certificate), v.internal
	if v.internals != nil {
		internal = v.renew(v.internals, nil, internal)
	}
	if v.fleet.TakeSiteChanged() || certificate != v.certificate || internal != v.internal {
		update.Site = v.fleet.Site()
		update.Site.QUICResetKey = v.authority.QUICResetKey()
		update.Site.UserTokens.Keys = v.authority.UserTokenKeys()
		if v.certificate = certificate; certificate != nil {
			update.Site.Certificate, update.Site.Key = certificate.Certificate, certificate.Key
		}
		if v.internal = internal; internal != nil {
			update.Site.InternalCertificate, update.Site.InternalKey = internal.Certificate, internal.Key
		}
	}
	if update.Site == nil && len(update.Workloads) == 0 {
		return
	}
	v.xds.Apply(update)
}

// renew returns a source's certificate, or after a failure the old one.
func (v *view) renew(source certificateSource, exactHosts []string, old *httpscert.Pair) *httpscert.Pair {
	certificate, err := source.Pair(exactHosts)
	if err != nil {
		v.logger.Error("cannot issue an HTTPS certificate", "error", err)
		return old
	}
	return certificate
}

// await returns once done holds, which it calls with mu held.
func (v *view) await(ctx context.Context, done func() bool) error {
	for {
		v.mu.Lock()
		ok, advanced := done(), v.advanced
		v.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// catchUp waits for a leader's own write, and fails if it is blind for too long.
func (v *view) catchUp(ctx context.Context, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, maxMirrorLag)
	defer cancel()
	return v.await(ctx, func() bool { return v.revision >= revision })
}

// settle waits briefly until the write at a revision shows in status and in the
// gateways that this replica serves.
func (v *view) settle(ctx context.Context, revision int64) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	// Kubernetes has revisions of its own, and its store has waited for the write.
	delivered := func() bool { return v.kubernetes || v.revision >= revision }
	if v.await(ctx, func() bool { return delivered() && !v.fleet.StatusLags(revision) }) == nil {
		v.xds.WaitForAcks(ctx)
	}
}
