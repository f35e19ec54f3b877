package listen

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/proxyconfig"
)

// Apply opens and closes ports. A port that cannot be opened is reported and tried
// again. Only for HTTP and HTTPS is that also returned as an error.
func (s *Server) Apply(changes map[string]*proxyconfig.Listener) error {
	defer s.finishFirstApply()
	if len(changes) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.frozen {
		return nil
	}
	// All closing comes first, since one listener may take over another's port.
	for name, spec := range changes {
		s.releasePort(name, spec)
	}
	var errs []error
	for _, name := range httpFirst(changes) {
		spec := changes[name]
		s.wanted[name] = spec
		if !overUDP(spec) {
			s.targets.Store(spec.Port, spec.Target)
		}
		if s.open[name] != nil {
			continue
		}
		if err := s.openPort(name); err != nil {
			s.Log.Warn("cannot listen; trying again every second", "port", spec.Port, "reason", err)
			if spec.Routes != "" && !s.isOptional(spec) {
				errs = append(errs, fmt.Errorf("cannot use port %d: %w", spec.Port, err))
			}
		}
	}
	s.reportFailures()
	return errors.Join(errs...)
}

// httpFirst returns the names of the wanted listeners. Those for HTTP come first, because
// descriptors and the room in systemd's store may run out.
func httpFirst(changes map[string]*proxyconfig.Listener) []string {
	var first, rest []string
	for name, spec := range changes {
		switch {
		case spec == nil:
		case spec.Routes != "":
			first = append(first, name)
		default:
			rest = append(rest, name)
		}
	}
	return append(first, rest...)
}

// finishFirstApply closes the ports that only the last run wanted, and lets in the agents that have waited.
func (s *Server) finishFirstApply() {
	select {
	case <-s.configured:
	default:
		s.Store.CloseUnused()
		close(s.configured)
	}
}

// releasePort forgets a listener, and closes its port unless next can keep that. next may be nil.
func (s *Server) releasePort(name string, next *proxyconfig.Listener) {
	if old := s.wanted[name]; old != nil && !overUDP(old) && (next == nil || next.Port != old.Port) {
		s.targets.Delete(old.Port)
	}
	delete(s.wanted, name)
	delete(s.failures, name)
	if p := s.open[name]; p != nil && (next == nil || !p.retarget(next)) {
		p.retire()
		delete(s.open, name)
		s.listeningOver(overUDP(p.spec.Load())).Delete(p.spec.Load().Port)
	}
}

func (s *Server) openPort(name string) error {
	spec := s.wanted[name]
	p, err := s.listen(spec)
	if err != nil {
		s.failures[name] = err
		return err
	}
	delete(s.failures, name)
	s.open[name] = p
	s.listeningOver(overUDP(spec)).Store(spec.Port, true)
	return nil
}

func overUDP(spec *proxyconfig.Listener) bool { return spec.QUIC || spec.UDP }

func (s *Server) listeningOver(udp bool) *sync.Map {
	if udp {
		return &s.listeningUDP
	}
	return &s.listening
}

// isOptional reports whether a port is on loopback while the gateway serves HTTPS on an
// address of its own. Another gateway on the same machine may well have that port.
func (s *Server) isOptional(spec *proxyconfig.Listener) bool {
	return spec.Address.IsLoopback() && s.Bind.IsGlobalUnicast() && s.Secrets.get(proxyconfig.HTTPSSecret).Certificate != nil
}

func (s *Server) reportFailures() {
	reasons := map[uint32]string{}
	for name, err := range s.failures {
		if spec := s.wanted[name]; !spec.QUIC {
			reasons[uint32(spec.Port)] = err.Error()
		}
	}
	s.Uplink.SetListenErrors(reasons)
}

// retryFailedPorts opens ports as other programs let go of them.
func (s *Server) retryFailedPorts() {
	for backoff.Sleep(s.Context, time.Second) {
		s.mu.Lock()
		if len(s.failures) > 0 && !s.frozen {
			for name := range s.failures {
				if s.openPort(name) == nil {
					s.Log.Info("listening now", "port", s.wanted[name].Port)
				}
			}
			s.reportFailures()
		}
		s.mu.Unlock()
	}
}

// freezePorts makes the set of ports final, and returns it.
func (s *Server) freezePorts() map[string]*port {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.frozen = true
	return maps.Clone(s.open)
}

// targetOf returns where a TCP port leads, whether or not this gateway could open it.
func (s *Server) targetOf(port uint16) proxyconfig.Target {
	value, _ := s.targets.Load(port)
	target, _ := value.(proxyconfig.Target)
	return target
}

// ListensOnLocalhost reports whether a program on this machine would reach the gateway
// by dialling a TCP or UDP port on localhost.
func (s *Server) ListensOnLocalhost(port uint32, udp bool) bool {
	_, open := s.listeningOver(udp).Load(uint16(port))
	return open && (s.Bind.IsUnspecified() || s.Bind == netip.IPv6Loopback() || s.Bind == netip.AddrFrom4([4]byte{127, 0, 0, 1}))
}
