package controlplane

import (
	"context"
	"log/slog"
	"time"

	"github.com/warren-rde/warren/controlplane/auth/acmecert"
	"github.com/warren-rde/warren/controlplane/auth/httpscert"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/notify"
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
	authority *identity.Authority
	xds       *xdsserver.Server
	gate      *gate
	logger    *slog.Logger
	// internalCertificates and acme are optional.
	certificates, internalCertificates certificateSource
	acme                               *acmecert.Renewer

	mu                    notify.Mutex
	fleet                 *fleet.Fleet
	certificate, internal *httpscert.Pair
	// loaded is set once the view has every RDEAgent.
	loaded bool
	// connected is false while etcd is away.
	connected bool
}

func (s *Server) newView() *view {
	v := &view{authority: s.authority, xds: s.xds, gate: &s.gate, logger: s.logger, acme: s.acme, fleet: fleet.New(s.settings)}
	if s.files != nil {
		v.certificates = s.files
	} else {
		v.certificates = httpscert.NewIssued(s.authority, certificateHosts(s.settings, s.config.ExtraHosts))
	}
	if hosts := s.backend.internalHosts; len(hosts) > 0 {
		v.internalCertificates = httpscert.NewIssued(s.authority, hosts)
	}
	return v
}

// Apply implements store.Subscriber.
func (v *view) Apply(changes []store.Change) {
	v.change(func(f *fleet.Fleet) {
		f.Apply(changes...)
		// Without the sessions in etcd, every workload would seem offline.
		if v.connected {
			f.NoteUses(time.Now())
		}
		v.publish()
		v.loaded = true
	})
}

// Connected implements store.Subscriber.
func (v *view) Connected() {
	v.change(func(f *fleet.Fleet) {
		v.connected = true
		f.NoteUses(time.Now())
		v.gate.open()
	})
}

// Disconnected implements store.Subscriber. It shuts the gate, so that gateways move to another replica.
func (v *view) Disconnected() {
	v.change(func(*fleet.Fleet) { v.connected = false })
	v.gate.shut("this control plane has lost etcd")
}

// read returns what get finds in a view's fleet.
func read[T any](v *view, get func(*fleet.Fleet) T) T {
	v.mu.Lock()
	defer v.mu.Unlock()
	return get(v.fleet)
}

// change calls edit with mu held, and wakes the callers of await.
func (v *view) change(edit func(*fleet.Fleet)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	edit(v.fleet)
	v.mu.Broadcast()
}

// refresh publishes the HTTPS certificate if there is a new one.
func (v *view) refresh() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.connected {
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
	if v.internalCertificates != nil {
		internal = v.renew(v.internalCertificates, nil, internal)
	}
	if v.fleet.TakeSiteChanged() || certificate != v.certificate || internal != v.internal {
		update.Site = v.fleet.Site()
		update.Site.QUICResetKey = v.authority.QUICResetKey()
		update.Site.UserTokens.Keys = v.authority.UserTokenKeys()
		v.certificate, v.internal = certificate, internal
		if certificate != nil {
			update.Site.Certificate, update.Site.Key = certificate.Certificate, certificate.Key
		}
		if internal != nil {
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
func (v *view) await(ctx context.Context, done func(*fleet.Fleet) bool) error {
	return v.mu.Await(ctx, func() bool { return done(v.fleet) })
}

// settle waits briefly until the write at a revision shows in status and in the
// gateways that this replica serves.
func (v *view) settle(ctx context.Context, s store.Store, revision int64) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if s.AwaitDelivery(ctx, revision) == nil && v.await(ctx, func(f *fleet.Fleet) bool { return !f.StatusLags(revision) }) == nil {
		v.xds.WaitForAcks(ctx)
	}
}
