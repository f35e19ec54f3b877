// Package acmecert gets a certificate from an ACME CA for the public host and for each HTTP
// service, and keeps them renewed. The hosts come only from the configuration, so nothing that a
// client sends can cause an order. The certificates, and the answers to the CA's TLS-ALPN-01
// challenges, reach the gateway by xDS.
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
	// maxOrders limits the orders that run at the same time.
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

// A Keeper runs a goroutine for each host, which orders and renews the host's certificate and
// publishes it by xDS.
type Keeper struct {
	config Config
	client *client
	// orderSlots is a semaphore with maxOrders slots.
	orderSlots chan struct{}
	running    sync.WaitGroup

	// mu is held while a certificate is published, so a removed host's certificate never reappears.
	mu sync.Mutex
	// runCtx is the context of Run, or nil while Run is not running.
	runCtx     context.Context
	byWorkload map[string][]string
	hosts      map[string]*host
}

// A host is a name that needs a certificate. Keeper.mu guards every field but name.
type host struct {
	name string
	// refs counts the workloads that use the host, plus one for the public URL.
	refs int
	// stop ends the host's goroutine. It is nil until the goroutine starts.
	stop context.CancelFunc
	// leaf is nil until the host has a certificate.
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
		config: config, client: client, orderSlots: make(chan struct{}, maxOrders),
		byWorkload: map[string][]string{}, hosts: map[string]*host{},
	}
	k.add(config.PublicURL.Hostname())
	return k, nil
}

// Follow adds and removes hosts for the workloads of a routing.Update. It does not wait for the CA,
// but it publishes stored certificates before it returns, so after a restart no host is served
// without the certificate that it had.
func (k *Keeper) Follow(workloads map[string]*routing.Workload) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var released []string
	for id, workload := range workloads {
		released = append(released, k.byWorkload[id]...)
		k.byWorkload[id] = workload.HTTPSHosts()
		if workload == nil {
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
		h.refs++
		return
	}
	h := &host{name: name, refs: 1}
	k.hosts[name] = h
	k.config.Metrics.count(h, 1)
	// If loading fails, the host's goroutine orders a certificate or logs why it cannot.
	if stored, err := k.client.load(context.Background(), name); err == nil {
		k.update(h, stored, false)
	}
	if k.runCtx != nil {
		k.start(h)
	}
}

func (k *Keeper) start(h *host) {
	ctx, stop := context.WithCancel(k.runCtx)
	h.stop = stop
	k.running.Go(func() { k.renewLoop(ctx, h) })
}

// release drops a reference to a host. The stored certificate stays, in case the host comes back.
func (k *Keeper) release(h *host) {
	h.refs--
	if h.refs > 0 {
		return
	}
	delete(k.hosts, h.name)
	if h.stop != nil {
		h.stop()
	}
	k.config.Metrics.count(h, -1)
	k.config.XDS.Apply(routing.Update{Certificates: map[string]*routing.Certificate{h.name: nil}})
}

// update records a host's state, publishes its certificate if it is new, and reports whether it
// was.
func (k *Keeper) update(h *host, c *certificate, failing bool) (isNew bool) {
	k.config.Metrics.count(h, -1)
	defer k.config.Metrics.count(h, 1)
	h.failing = failing
	if c == nil || c.leaf.Equal(h.leaf) {
		return false
	}
	h.leaf = c.leaf
	k.config.XDS.Apply(routing.Update{Certificates: map[string]*routing.Certificate{h.name: c.pem}})
	return true
}

// Run orders and renews certificates, and deletes expired ones, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	log := k.config.Logger
	log.Info("getting certificates from an ACME CA, under its terms of service", "directory", k.config.Directory, "email", k.config.Email)
	if !k.config.onChallengePort() || k.config.Bind.IsLoopback() {
		log.Warn("a CA checks each host on port 443 of its public address, so that must be forwarded to here", "bind", k.config.Bind, "port", k.config.HTTPSPort)
	}
	k.mu.Lock()
	k.runCtx = ctx
	for _, h := range k.hosts {
		k.start(h)
	}
	k.mu.Unlock()

	for ctx.Err() == nil {
		if err := k.client.clean(ctx); err != nil && ctx.Err() == nil {
			log.Warn("cannot delete expired certificates", "error", err)
		}
		backoff.Sleep(ctx, cleanInterval)
	}

	k.mu.Lock()
	k.runCtx = nil
	k.mu.Unlock()
	k.running.Wait()
}

func (k *Keeper) renewLoop(ctx context.Context, h *host) {
	schedule := newSchedule()
	for ctx.Err() == nil {
		c, err := k.ensure(ctx, h.name)
		k.mu.Lock()
		if ctx.Err() != nil {
			k.mu.Unlock()
			return
		}
		isNew := k.update(h, c, err != nil)
		k.mu.Unlock()

		if err != nil {
			wait := schedule.afterFailure(err)
			k.logFailure(h.name, err, wait)
			backoff.Sleep(ctx, wait)
			continue
		}
		if isNew {
			k.config.Logger.Info("got a certificate", "host", h.name, "expires", c.leaf.NotAfter)
		}
		backoff.Sleep(ctx, schedule.afterSuccess(c.leaf))
	}
}

// ensure returns a host's certificate. It first waits for an order slot, and for a gateway that can
// answer a challenge.
func (k *Keeper) ensure(ctx context.Context, name string) (*certificate, error) {
	select {
	case k.orderSlots <- struct{}{}:
		defer func() { <-k.orderSlots }()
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

func (k *Keeper) logFailure(name string, err error, wait time.Duration) {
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
