// Package acmecert gets a certificate from an ACME CA for the public host and for
// each HTTP service, and keeps them renewed. Only the configuration says which hosts
// those are, so nothing that a client sends can cause an order. The certificates, and
// the answers to the CA's TLS-ALPN-01 challenges, reach the gateway by xDS.
package acmecert

import (
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/routing"
	xdsserver "github.com/warren-rde/warren/xds/server"
)

const (
	// maxOrders is how many run at a time.
	maxOrders     = 4
	pollInterval  = 50 * time.Millisecond
	cleanInterval = 24 * time.Hour
)

// Config is what a Keeper needs. Its Settings must have passed Check.
type Config struct {
	Settings
	Site
	XDS     *xdsserver.Server
	Logger  *slog.Logger
	Metrics Metrics
}

// A Keeper has a goroutine for each host, which keeps that one's certificate in xDS.
type Keeper struct {
	config Config
	client *client
	turns  chan struct{}
	// added wakes Run.
	added chan struct{}

	// mu is held while a certificate is published, so that none outlasts its host.
	mu         sync.Mutex
	byWorkload map[string][]string
	hosts      map[string]*host
	unstarted  []*host
}

// A host is one that should have a certificate. Keeper.mu guards all but its name.
type host struct {
	name string
	// users counts the workloads that have it, and the public URL.
	users int
	// stop is nil until its goroutine runs.
	stop context.CancelFunc
	// leaf is nil until it has a certificate.
	leaf    *x509.Certificate
	failing bool
}

// New returns a Keeper that has published the public host's certificate, if one is stored.
func New(config Config) (*Keeper, error) {
	client, err := newClient(config)
	if err != nil {
		return nil, err
	}
	k := &Keeper{
		config: config, client: client,
		turns: make(chan struct{}, maxOrders), added: make(chan struct{}, 1),
		byWorkload: map[string][]string{}, hosts: map[string]*host{},
	}
	k.add(config.PublicURL.Hostname())
	return k, nil
}

// Follow takes workloads as in a routing.Update. It does not wait for the CA, but
// publishes what is stored before it returns: after a restart, no host is ever served
// without the certificate that it had.
func (k *Keeper) Follow(workloads map[string]*routing.Workload) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var released []string
	for id, workload := range workloads {
		released = append(released, k.byWorkload[id]...)
		if k.byWorkload[id] = workload.HTTPSHosts(); workload == nil {
			delete(k.byWorkload, id)
		}
		for _, name := range k.byWorkload[id] {
			k.add(name)
		}
	}
	for _, name := range released {
		k.release(k.hosts[name])
	}
}

func (k *Keeper) add(name string) {
	if h := k.hosts[name]; h != nil {
		h.users++
		return
	}
	h := &host{name: name, users: 1}
	k.hosts[name], k.unstarted = h, append(k.unstarted, h)
	k.config.Metrics.count(h, 1)
	// If this fails, the host's goroutine orders one or says why it cannot.
	if stored, err := k.client.load(context.Background(), name); err == nil {
		k.update(h, stored, false)
	}
	select {
	case k.added <- struct{}{}:
	default:
	}
}

// release leaves the stored certificate, for a host that comes back.
func (k *Keeper) release(h *host) {
	if h.users--; h.users > 0 {
		return
	}
	if delete(k.hosts, h.name); h.stop != nil {
		h.stop()
	}
	k.config.Metrics.count(h, -1)
	k.config.XDS.Apply(routing.Update{Certificates: map[string]*routing.Certificate{h.name: nil}})
}

// update publishes a host's certificate if that is a new one, and reports whether it is.
func (k *Keeper) update(h *host, c *certificate, failing bool) (isNew bool) {
	k.config.Metrics.count(h, -1)
	defer k.config.Metrics.count(h, 1)
	if h.failing = failing; c == nil || c.leaf.Equal(h.leaf) {
		return false
	}
	h.leaf = c.leaf
	k.config.XDS.Apply(routing.Update{Certificates: map[string]*routing.Certificate{h.name: c.pem}})
	return true
}

// Run orders and renews certificates until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	log := k.config.Logger
	log.Info("getting certificates from an ACME CA, under its terms of service", "directory", k.config.Directory, "email", k.config.Email)
	if !k.config.onChallengePort() || k.config.Bind.IsLoopback() {
		log.Warn("a CA checks each host on port 443 of its public address, so that must be forwarded to here", "bind", k.config.Bind, "port", k.config.HTTPSPort)
	}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { k.clean(ctx) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.added:
		}
		k.mu.Lock()
		for _, h := range k.unstarted {
			if h.users > 0 {
				ctx, stop := context.WithCancel(ctx)
				h.stop = stop
				running.Go(func() { k.keep(ctx, h) })
			}
		}
		k.unstarted = nil
		k.mu.Unlock()
	}
}

func (k *Keeper) keep(ctx context.Context, h *host) {
	for schedule := newSchedule(); ; {
		c, err := k.ensure(ctx, h.name)
		k.mu.Lock()
		wanted := ctx.Err() == nil
		isNew := wanted && k.update(h, c, err != nil)
		k.mu.Unlock()
		if !wanted {
			return
		}
		var wait time.Duration
		if err != nil {
			wait = schedule.afterFailure(err)
			k.complain(h.name, err, wait)
		} else if wait = schedule.afterSuccess(c.leaf); isNew {
			k.config.Logger.Info("got a certificate", "host", h.name, "expires", c.leaf.NotAfter)
		}
		if !backoff.Sleep(ctx, wait) {
			return
		}
	}
}

// ensure waits for its turn, and for a gateway that can answer a challenge.
func (k *Keeper) ensure(ctx context.Context, name string) (*certificate, error) {
	select {
	case k.turns <- struct{}{}:
		defer func() { <-k.turns }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for !k.config.Listening() {
		if !backoff.Sleep(ctx, pollInterval) {
			return nil, ctx.Err()
		}
	}
	return k.client.ensure(ctx, name)
}

func (k *Keeper) complain(name string, err error, wait time.Duration) {
	log := k.config.Logger.With("host", name, "retry_in", wait.Round(100*time.Millisecond))
	problem, refused := refusal(err)
	if !refused {
		if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
			log = log.With("next", "give the root of the CA's own HTTPS certificate in --acme-ca-file")
		}
		log.Warn("cannot get a certificate", "error", err)
		return
	}
	switch problem.Type {
	case acme.ProblemTypeDNS, acme.ProblemTypeConnection, acme.ProblemTypeTLS, acme.ProblemTypeUnauthorized:
		log = log.With("next", "see that all of the host's A and AAAA records lead here, on port 443, with no proxy that ends TLS")
	}
	log.Warn("the CA refused a certificate", "reason", problem.Detail, "type", problem.Type)
}

func (k *Keeper) clean(ctx context.Context) {
	for {
		if err := k.client.clean(ctx); err != nil && ctx.Err() == nil {
			k.config.Logger.Warn("cannot delete expired certificates", "error", err)
		}
		if !backoff.Sleep(ctx, cleanInterval) {
			return
		}
	}
}
