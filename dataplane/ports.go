package dataplane

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/proxyconfig"
)

// ports keeps the gateway listening where its configuration says.
type ports struct {
	gateway *Gateway

	// own has the TCP ports that are open on loopback.
	own atomic.Pointer[map[uint32]bool]

	mu       sync.Mutex
	wanted   map[string]*proxyconfig.Listener
	open     map[string]*port
	failures map[string]error // wanted but not open
	stopped  bool
}

func newPorts(g *Gateway) *ports {
	return &ports{gateway: g, wanted: map[string]*proxyconfig.Listener{}, open: map[string]*port{}, failures: map[string]error{}}
}

// apply opens and closes ports. A port that cannot be had is reported and tried
// again; only for HTTP and HTTPS is it also returned as an error.
func (p *ports) apply(changes map[string]*proxyconfig.Listener) error {
	if len(changes) == 0 {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return nil
	}
	// All closing comes first, since one listener may take over another's port.
	for name, spec := range changes {
		delete(p.wanted, name)
		delete(p.failures, name)
		if open := p.open[name]; open != nil && (spec == nil || !open.update(spec)) {
			open.close()
			delete(p.open, name)
		}
	}
	var errs []error
	for name, spec := range changes {
		if spec == nil {
			continue
		}
		p.wanted[name] = spec
		if p.open[name] != nil {
			continue
		}
		if err := p.listen(name); err != nil {
			p.gateway.log.Warn("cannot listen; trying again every second", "port", spec.Port, "reason", err)
			if spec.Routes != "" {
				errs = append(errs, fmt.Errorf("cannot use port %d: %w", spec.Port, err))
			}
		}
	}
	p.report()
	return errors.Join(errs...)
}

func (p *ports) listen(name string) error {
	open, err := p.gateway.listen(p.wanted[name])
	if err != nil {
		p.failures[name] = err
		return err
	}
	delete(p.failures, name)
	p.open[name] = open
	return nil
}

func (p *ports) report() {
	reasons := map[uint32]string{}
	for name, err := range p.failures {
		if spec := p.wanted[name]; !spec.QUIC {
			reasons[uint32(spec.Port)] = err.Error()
		}
	}
	p.gateway.uplink.SetListenErrors(reasons)

	own := map[uint32]bool{}
	if bind := p.gateway.config.Bind; bind.IsUnspecified() || bind == netip.IPv6Loopback() || bind == netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
		for name := range p.open {
			own[uint32(p.wanted[name].Port)] = true
		}
	}
	p.own.Store(&own)
}

// holds reports whether an agent on this machine would reach the gateway itself
// by dialling a port.
func (p *ports) holds(port uint32) bool {
	own := p.own.Load()
	return own != nil && (*own)[port]
}

// retry takes ports as other programs let go of them.
func (p *ports) retry() {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-tick:
		case <-p.gateway.ctx.Done():
			return
		}
		p.mu.Lock()
		if len(p.failures) > 0 && !p.stopped {
			for name := range p.failures {
				if p.listen(name) == nil {
					p.gateway.log.Info("listening now", "port", p.wanted[name].Port)
				}
			}
			p.report()
		}
		p.mu.Unlock()
	}
}

// stop makes the set of ports final, and returns it.
func (p *ports) stop() map[string]*port {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	return maps.Clone(p.open)
}

// stopAccepting refuses new connections and leaves the others running.
func (p *ports) stopAccepting() {
	for _, open := range p.stop() {
		open.stopAccepting()
	}
}

// finishRequests closes HTTP connections as they become idle.
func (p *ports) finishRequests(ctx context.Context) {
	var servers sync.WaitGroup
	defer servers.Wait()
	for _, open := range p.stop() {
		if open.web != nil {
			servers.Go(func() { open.web.finish(ctx) })
		}
	}
}

// idle reports, after finishRequests was called, whether no request is left.
func (p *ports) idle() bool {
	for _, open := range p.stop() {
		if open.web != nil && !open.web.finished.Load() {
			return false
		}
	}
	return true
}

func (p *ports) close() {
	for _, open := range p.stop() {
		open.close()
	}
}
