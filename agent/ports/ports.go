// Package ports joins streams to the workload's services on loopback, keeps
// track of which services are listening, and finds the other ports that are.
package ports

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// A stream for a new or moved service can overtake the list that announces it, so it waits for listTimeout.
	listTimeout = 2 * time.Second
	// Loopback answers at once, unless the service's backlog is full.
	dialTimeout = 30 * time.Second
	// reservedDescriptors is the least that an agent keeps for its tunnels, files and command.
	reservedDescriptors = 32
)

// A Table holds the workload's services by name.
type Table struct {
	// Open counts the connections that are open to services. Served and Refused count streams by their outcome.
	Open, Served, Refused atomic.Int64
	// Finder reports ports, which come back from a gateway as further services.
	Finder *Finder

	config  Config
	allowed allowList
	recheck chan struct{}
	sshUp   atomic.Bool
	flows   openFlows
	// sockets counts the connections to services that are open or being made.
	sockets     atomic.Int64
	maxSockets  int64
	shortageLog rate.Sometimes

	mu       sync.Mutex
	services map[string]*service         // replaced, never modified
	states   map[string]tunnel.Readiness // replaced, never modified
	changed  chan struct{}               // closed when the services or their states change
	startup  startup
}

type service struct {
	port       uint16
	ssh        bool        // Warren's own server, which has no port
	udp        bool        // its streams are flows
	ownerAdded bool        // as in tunnel.Service
	found      bool        // as in tunnel.Service; nothing waits for such a service, and it has no state
	ipv6       atomic.Bool // whether IPv6 answered last, and so is tried first
	answered   atomic.Bool // whether the last attempt to connect succeeded

	// These are guarded by Table.mu.
	started bool // whether it has been up since the workload started, or never will be
	logged  tunnel.Readiness
}

// New checks config and returns a table of its services.
func New(config Config) (*Table, error) {
	allowed, err := parseAllowList(config.AllowPorts)
	if err != nil {
		return nil, err
	}
	initial, err := parseServices(config.Services)
	if err != nil {
		return nil, err
	}
	t := &Table{
		Finder:      newFinder(allowed, config.SharedMachine),
		config:      config,
		allowed:     allowed,
		recheck:     make(chan struct{}, 1),
		maxSockets:  int64(descriptors.Spare(reservedDescriptors)),
		shortageLog: rate.Sometimes{Interval: time.Minute},
		changed:     make(chan struct{}),
		startup:     startup{began: time.Now()},
	}
	t.Set(initial)
	return t, nil
}

// Set replaces the list of services. Open connections are left for the gateway to close. The flows
// of a service that changes end, because their clients would keep them on the old port for ever.
func (t *Table) Set(list []tunnel.Service) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := make(map[string]*service, len(list))
	for _, item := range list {
		s, ssh := t.services[item.Name], item.Protocol == tunnel.ProtocolSSH
		udp := strings.EqualFold(item.Protocol, tunnel.ProtocolUDP)
		if s == nil || s.ssh != ssh || s.udp != udp || s.port != item.Port || s.ownerAdded != item.OwnerAdded || s.found != item.Found {
			s = &service{port: item.Port, ssh: ssh, udp: udp, ownerAdded: item.OwnerAdded, found: item.Found}
		}
		next[item.Name] = s
	}
	for name, old := range t.services {
		if old.udp && next[name] != old {
			t.flows.closeAll(old.port, tunnel.Aborted)
		}
	}
	if !maps.Equal(next, t.services) {
		t.services = next
		t.notifyLocked()
		t.Recheck()
	}
}

func (t *Table) notifyLocked() {
	close(t.changed)
	t.changed = make(chan struct{})
}

// Serve joins a stream to the service that target names, and returns when both have ended.
func (t *Table) Serve(stream tunnel.Conn, target string) {
	t.sockets.Add(1)
	defer t.sockets.Add(-1)
	name, port, _ := strings.Cut(target, ":")
	switch s := t.awaitService(name, port, false); {
	// A gateway that names no port may know the service as one that needs no login.
	case s == nil, s.ssh && port == "":
		t.refuse(stream, tunnel.UnknownService)
	case t.sockets.Load() > t.maxSockets:
		t.refuse(stream, t.outOfDescriptors())
	case s.ssh:
		t.serveSSH(stream)
	default:
		if conn, refusal := t.connect(stream, name, s); conn != nil {
			t.splice(stream, conn)
		} else {
			t.refuse(stream, refusal)
		}
	}
}

func (t *Table) refuse(stream tunnel.Conn, code tunnel.Code) {
	t.Refused.Add(1)
	stream.Abort(code)
}

func (t *Table) splice(stream tunnel.Conn, conn net.Conn) {
	t.Served.Add(1)
	t.Open.Add(1)
	defer t.Open.Add(-1)
	if _, _, err := stream.Splice(socket.Wrap(conn)); err != nil {
		t.config.Logger.Debug("a connection ended abruptly", "to", conn.RemoteAddr(), "reason", err)
	}
}

// connect returns a connection to the stream's service, or else nil and the code to refuse the stream with.
func (t *Table) connect(stream tunnel.Conn, name string, s *service) (net.Conn, tunnel.Code) {
	if s.port == 0 || !t.allowed.allows(s.port) { // A gateway that does not know SSH calls it TCP, with no port.
		return nil, tunnel.PortNotAllowed
	}
	// The client may leave while a port is awaited, or while a full backlog holds up the dial.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stream.OnAbort(cancel)
	if s.found {
		t.Finder.await(ctx, s.port)
	}
	if t.requiresOwnListener(s) {
		switch listening, err := listeningPorts(0); {
		case descriptors.Exhausted(err):
			return nil, t.outOfDescriptors()
		case err != nil || listening[s.port] == foreignListener:
			t.Recheck()
			return nil, tunnel.PortNotAllowed
		case listening[s.port] == noListener:
			return nil, tunnel.NotListening
		}
	}
	conn, err := s.dial(ctx)
	if descriptors.Exhausted(err) {
		return nil, t.outOfDescriptors()
	}
	if states, _ := t.Readiness(); !s.found && (err == nil) != (states[name] == tunnel.Up) {
		t.Recheck()
	}
	if err != nil {
		t.config.Logger.Debug("cannot reach a service", "service", name, "reason", err)
	}
	return conn, tunnel.NotListening
}

// awaitService returns a service, or nil if no gateway announces it in time. Unless port is
// empty, the service must have that port.
func (t *Table) awaitService(name, port string, udp bool) *service {
	var deadline <-chan time.Time
	for {
		t.mu.Lock()
		found, changed := t.services[name], t.changed
		t.mu.Unlock()
		if found != nil && found.udp == udp && (port == "" || port == strconv.Itoa(int(found.port))) {
			return found
		}
		if deadline == nil {
			deadline = time.After(listTimeout)
		}
		select {
		case <-changed:
		case <-deadline:
			return nil
		}
	}
}

// requiresOwnListener reports whether a service may be reached only if this user's program
// listens on its port. Without that rule, a workspace's owner could publish a neighbour's app.
func (t *Table) requiresOwnListener(s *service) bool {
	return s.ownerAdded && t.config.SharedMachine && (t.allowed == nil || s.found)
}

// outOfDescriptors logs the shortage now and then, and returns its code.
func (t *Table) outOfDescriptors() tunnel.Code {
	t.shortageLog.Do(func() {
		t.config.Logger.Warn("the agent has run out of file descriptors, and refuses new connections; "+descriptors.Advice, "descriptors", descriptors.Limit())
	})
	return tunnel.NoDescriptors
}

// loopbacks returns the service's possible addresses, in the order in which to try them.
func (s *service) loopbacks() [2]netip.Addr {
	if s.ipv6.Load() {
		return [2]netip.Addr{loopback6, loopback4}
	}
	return [2]netip.Addr{loopback4, loopback6}
}

// dial connects to loopback and nowhere else, whatever a gateway asks for.
func (s *service) dial(ctx context.Context) (net.Conn, error) {
	// A dead peer on loopback is noticed without keep-alives.
	dialer := net.Dialer{Timeout: dialTimeout, KeepAlive: -1}
	var firstErr error
	for _, ip := range s.loopbacks() {
		// DialTCP would bind first. That takes the local port from every other
		// destination and cannot reuse one in TIME_WAIT, so ports would run out.
		conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(ip, s.port).String())
		if err == nil {
			s.ipv6.Store(ip.Is6())
			s.answered.Store(true)
			return conn, nil
		}
		firstErr = cmp.Or(firstErr, err)
	}
	s.answered.Store(false)
	return nil, firstErr
}
