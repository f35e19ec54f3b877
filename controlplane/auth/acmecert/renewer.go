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
	"slices"
	"sync"
	"time"

	"github.com/mholt/acmez/v3/acme"
	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/routing"
	xdsserver "github.com/warren-rde/warren/xds/server"
)

const (
	// maxOrders limits the orders that run at the same time.
	maxOrders     = 4
	pollInterval  = 50 * time.Millisecond
	cleanInterval = 24 * time.Hour
	// Found ports get foundBurst new certificates, and then one each foundInterval. That is 24 in a week
	// at most, of the 50 that Let's Encrypt issues.
	foundBurst    = 10
	foundInterval = 12 * time.Hour
)

// Config is what a Renewer needs. Its Settings must have passed Check.
type Config struct {
	Settings
	Site
	XDS     *xdsserver.Server
	Logger  *slog.Logger
	Metrics Metrics
}

// A Renewer runs a goroutine for each host, which orders and renews the host's certificate and
// publishes it by xDS.
type Renewer struct {
	config Config
	client *client
	// orderSlots is a semaphore with maxOrders slots.
	orderSlots  chan struct{}
	running     sync.WaitGroup
	foundOrders *rate.Limiter
	foundLog    rate.Sometimes

	// mu is held while a certificate is published, so a removed host's certificate never reappears.
	mu sync.Mutex
	// runCtx is the context of Run, or nil while Run is not running.
	runCtx     context.Context
	byWorkload map[string][]string
	hosts      map[string]*host
}

// A host is a name that needs a certificate. Renewer.mu guards every field but name.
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

// New returns a Renewer that has published the public host's certificate, if one is stored.
func New(config Config) (*Renewer, error) {
	client, err := newClient(config)
	if err != nil {
		return nil, err
	}
	r := &Renewer{
		config: config, client: client, orderSlots: make(chan struct{}, maxOrders),
		foundOrders: rate.NewLimiter(rate.Every(foundInterval), foundBurst), foundLog: rate.Sometimes{Interval: time.Hour},
		byWorkload: map[string][]string{}, hosts: map[string]*host{},
	}
	r.add(config.PublicURL.Hostname())
	return r, nil
}

// Follow adds and removes hosts for the workloads of a routing.Update. It does not wait for the CA,
// but it publishes stored certificates before it returns, so after a restart no host is served
// without the certificate that it had.
func (r *Renewer) Follow(workloads map[string]*routing.Workload) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var released []string
	for id, workload := range workloads {
		released = append(released, r.byWorkload[id]...)
		r.byWorkload[id] = slices.DeleteFunc(workload.HTTPSHosts(), func(name string) bool { return !r.admits(workload, name) })
		if workload == nil {
			delete(r.byWorkload, id)
		}
		for _, name := range r.byWorkload[id] {
			r.add(name)
		}
	}
	for _, name := range released {
		r.release(r.hosts[name])
	}
}

// admits reports whether one of a workload's hosts gets a certificate. Any program in a workspace can open
// ports, and must not use up what the CA allows the whole domain.
func (r *Renewer) admits(workload *routing.Workload, name string) bool {
	found := slices.ContainsFunc(workload.Routes, func(route routing.Route) bool { return route.Found && route.HTTPSHost == name })
	if !found || r.hosts[name] != nil {
		return true
	}
	if _, err := r.client.load(context.Background(), name); err == nil || r.foundOrders.Allow() {
		return true
	}
	r.foundLog.Do(func() {
		r.config.Logger.Warn("found ports have had their share of new certificates for now", "host", name, "next", `"warren share NAME PORT" gets one for a port`)
	})
	return false
}

func (r *Renewer) add(name string) {
	if h := r.hosts[name]; h != nil {
		h.refs++
		return
	}
	h := &host{name: name, refs: 1}
	r.hosts[name] = h
	r.config.Metrics.count(h, 1)
	// If loading fails, the host's goroutine orders a certificate or logs why it cannot.
	if stored, err := r.client.load(context.Background(), name); err == nil {
		r.update(h, stored, false)
	}
	if r.runCtx != nil {
		r.start(h)
	}
}

func (r *Renewer) start(h *host) {
	ctx, stop := context.WithCancel(r.runCtx)
	h.stop = stop
	r.running.Go(func() { r.renewLoop(ctx, h) })
}

// release drops a reference to a host. The stored certificate stays, in case the host comes back.
func (r *Renewer) release(h *host) {
	h.refs--
	if h.refs > 0 {
		return
	}
	delete(r.hosts, h.name)
	if h.stop != nil {
		h.stop()
	}
	r.config.Metrics.count(h, -1)
	r.config.XDS.Apply(routing.Update{Certificates: map[string]*routing.Certificate{h.name: nil}})
}

// update records a host's state, publishes its certificate if it is new, and reports whether it
// was.
func (r *Renewer) update(h *host, c *certificate, failing bool) (isNew bool) {
	r.config.Metrics.count(h, -1)
	defer r.config.Metrics.count(h, 1)
	h.failing = failing
	if c == nil || c.leaf.Equal(h.leaf) {
		return false
	}
	h.leaf = c.leaf
	r.config.XDS.Apply(routing.Update{Certificates: map[string]*routing.Certificate{h.name: c.pem}})
	return true
}

// Run orders and renews certificates, and deletes expired ones, until ctx ends.
func (r *Renewer) Run(ctx context.Context) {
	log := r.config.Logger
	log.Info("getting certificates from an ACME CA, under its terms of service", "directory", r.config.Directory, "email", r.config.Email)
	if !r.config.onChallengePort() || r.config.Bind.IsLoopback() {
		log.Warn("a CA checks each host on port 443 of its public address, so that must be forwarded to here", "bind", r.config.Bind, "port", r.config.HTTPSPort)
	}
	r.mu.Lock()
	r.runCtx = ctx
	for _, h := range r.hosts {
		r.start(h)
	}
	r.mu.Unlock()

	for ctx.Err() == nil {
		if err := r.client.clean(ctx); err != nil && ctx.Err() == nil {
			log.Warn("cannot delete expired certificates", "error", err)
		}
		backoff.Sleep(ctx, cleanInterval)
	}

	r.mu.Lock()
	r.runCtx = nil
	r.mu.Unlock()
	r.running.Wait()
}

func (r *Renewer) renewLoop(ctx context.Context, h *host) {
	schedule := newSchedule()
	for ctx.Err() == nil {
		c, err := r.ensure(ctx, h.name)
		r.mu.Lock()
		if ctx.Err() != nil {
			r.mu.Unlock()
			return
		}
		isNew := r.update(h, c, err != nil)
		r.mu.Unlock()

		if err != nil {
			wait := schedule.afterFailure(err)
			r.logFailure(h.name, err, wait)
			backoff.Sleep(ctx, wait)
			continue
		}
		if isNew {
			r.config.Logger.Info("got a certificate", "host", h.name, "expires", c.leaf.NotAfter)
		}
		backoff.Sleep(ctx, schedule.afterSuccess(c.leaf))
	}
}

// ensure returns a host's certificate. It first waits for an order slot, and for a gateway that can
// answer a challenge.
func (r *Renewer) ensure(ctx context.Context, name string) (*certificate, error) {
	select {
	case r.orderSlots <- struct{}{}:
		defer func() { <-r.orderSlots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for !r.config.Listening() {
		if !backoff.Sleep(ctx, pollInterval) {
			return nil, ctx.Err()
		}
	}
	return r.client.ensure(ctx, name)
}

func (r *Renewer) logFailure(name string, err error, wait time.Duration) {
	log := r.config.Logger.With("host", name, "retry_in", wait.Round(100*time.Millisecond))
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
