package dataplane

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/warren-rde/warren/internal/proxyconfig"
)

// ports keeps the gateway listening where its configuration says.
type ports struct {
	gateway *Gateway

	// These are by the numbers of TCP ports, and are read without waiting for a change.
	targets, listening sync.Map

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
		if old := p.wanted[name]; old != nil && !old.QUIC && (spec == nil || spec.Port != old.Port) {
			p.targets.Delete(old.Port)
		}
		delete(p.wanted, name)
		delete(p.failures, name)
		if open := p.open[name]; open != nil && (spec == nil || !open.update(spec)) {
			open.retire()
			delete(p.open, name)
			if old := open.spec.Load(); !old.QUIC {
				p.listening.Delete(old.Port)
			}
		}
	}
	var errs []error
	for name, spec := range changes {
		if spec == nil {
			continue
		}
		if p.wanted[name] = spec; !spec.QUIC {
			p.targets.Store(spec.Port, spec.Target)
		}
		if p.open[name] != nil {
			continue
		}
		if err := p.listen(name); err != nil {
			p.gateway.log.Warn("cannot listen; trying again every second", "port", spec.Port, "reason", err)
			if spec.Routes != "" && !p.sharesLoopback(spec) {
				errs = append(errs, fmt.Errorf("cannot use port %d: %w", spec.Port, err))
			}
		}
	}
	p.report()
	return errors.Join(errs...)
}

// sharesLoopback reports whether a gateway that has an address of its own, and HTTPS there, is
// to serve a port on loopback. Another gateway on the machine may well have that.
func (p *ports) sharesLoopback(spec *proxyconfig.Listener) bool {
	g := p.gateway
	return spec.Address.IsLoopback() && g.config.Bind.IsGlobalUnicast() && g.table.secret(proxyconfig.HTTPSSecret).Certificate != nil
}

func (p *ports) listen(name string) error {
	open, err := p.gateway.listen(p.wanted[name])
	if err != nil {
		p.failures[name] = err
		return err
	}
	delete(p.failures, name)
	if p.open[name] = open; open.tcp != nil {
		p.listening.Store(p.wanted[name].Port, true)
	}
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
}

// target returns where a TCP port leads, whether or not this gateway could open it.
func (p *ports) target(port uint16) proxyconfig.Target {
	target, _ := p.targets.Load(port)
	known, _ := target.(proxyconfig.Target)
	return known
}

// holds reports whether an agent on this machine would reach the gateway itself
// by dialling a port.
func (p *ports) holds(port uint32) bool {
	bind := p.gateway.config.Bind
	_, open := p.listening.Load(uint16(port))
	return open && (bind.IsUnspecified() || bind == netip.IPv6Loopback() || bind == netip.AddrFrom4([4]byte{127, 0, 0, 1}))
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
	for _, web := range p.webServers() {
		servers.Go(func() { web.finish(ctx) })
	}
}

// webServers makes the set of ports final, and includes the one behind the mesh port.
func (p *ports) webServers() (all []*webServer) {
	for _, open := range p.stop() {
		if open.web != nil {
			all = append(all, open.web)
		}
	}
	if envoys := p.gateway.envoys; envoys != nil {
		all = append(all, envoys.web)
	}
	return all
}

// idle reports, after finishRequests was called, whether no request is left.
func (p *ports) idle() bool {
	return !slices.ContainsFunc(p.webServers(), func(web *webServer) bool { return !web.finished.Load() })
}

func (p *ports) close() {
	for _, open := range p.stop() {
		open.close()
	}
}
