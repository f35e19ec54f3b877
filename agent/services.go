package agent

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// A stream for a new service can overtake the list that announces it.
	listPatience = 2 * time.Second
	// Loopback answers at once, unless the service's backlog is full.
	dialTimeout = 30 * time.Second
)

// services joins streams to local ports, and knows which of those are up.
type services struct {
	log      *slog.Logger
	allowed  portSet
	recheck  chan struct{}
	activity *activity
	// startTogether says that the workload starts with the agent, as a command or
	// in its pod.
	startTogether bool
	onConnection  func() // or nil
	counters      *counters

	mu      sync.Mutex
	byName  map[string]*service
	states  map[string]tunnel.Readiness // replaced, never changed
	changed chan struct{}               // closed when byName or states is replaced

	// From began, for as long as patience, services are waited for. Until a gateway
	// says how long that is, expired stays false.
	began    time.Time
	patience time.Duration
	expired  bool
	stopped  bool // the command is not running
}

type service struct {
	port uint16
	ipv6 atomic.Bool // the family that answered last, to be tried first
	// answered is the outcome of the last attempt to connect.
	answered atomic.Bool

	// These are guarded by services.mu. started says that it has been up since the
	// workload started, or never will be.
	started bool
	logged  tunnel.Readiness
}

func newServices(log *slog.Logger, allowed portSet, initial []tunnel.Service, activity *activity) *services {
	s := &services{log: log, allowed: allowed, activity: activity, began: time.Now(), recheck: make(chan struct{}, 1), changed: make(chan struct{})}
	s.set(initial)
	return s
}

// set replaces the list. Open connections are the gateway's to close.
func (s *services) set(list []tunnel.Service) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := make(map[string]*service, len(list))
	for _, item := range list {
		if known := s.byName[item.Name]; known != nil && known.port == item.Port {
			next[item.Name] = known
		} else {
			next[item.Name] = &service{port: item.Port}
		}
	}
	if !maps.Equal(next, s.byName) {
		s.byName = next
		s.announce()
		s.checkSoon()
	}
}

func (s *services) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *services) checkSoon() {
	select {
	case s.recheck <- struct{}{}:
	default:
	}
}

// readiness returns each service's state, and a channel that is closed when
// that may have changed.
func (s *services) readiness() (map[string]tunnel.Readiness, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.states, s.changed
}

// find returns a service, or nil if it has not been announced in time.
func (s *services) find(name string) *service {
	var deadline <-chan time.Time
	for {
		s.mu.Lock()
		found, changed := s.byName[name], s.changed
		s.mu.Unlock()
		if found != nil {
			return found
		}
		if deadline == nil {
			deadline = time.After(listPatience)
		}
		select {
		case <-changed:
		case <-deadline:
			return nil
		}
	}
}

// serve handles one stream to its end.
func (s *services) serve(stream *tunnel.Stream) {
	if s.onConnection != nil {
		s.onConnection()
	}
	s.activity.open(stream)
	defer s.activity.close(stream)
	conn, refusal := s.connect(stream)
	if conn == nil {
		s.counters.unmet.Add(1)
		stream.Abort(refusal)
		return
	}
	s.counters.served.Add(1)
	s.counters.open.Add(1)
	defer s.counters.open.Add(-1)
	if _, _, err := stream.Splice(socket.Wrap(conn)); err != nil {
		s.log.Debug("a connection ended abruptly", "to", conn.RemoteAddr(), "reason", err)
	}
}

func (s *services) connect(stream *tunnel.Stream) (net.Conn, tunnel.Code) {
	name, err := stream.ReadName()
	if err != nil {
		return nil, tunnel.Aborted
	}
	target := s.find(name)
	if target == nil {
		return nil, tunnel.UnknownService
	}
	if !s.allowed.has(target.port) {
		return nil, tunnel.PortNotAllowed
	}
	conn, err := target.dial()
	if states, _ := s.readiness(); (err == nil) != (states[name] == tunnel.Up) {
		s.checkSoon()
	}
	if err != nil {
		s.log.Debug("cannot reach a service", "service", name, "reason", err)
	}
	return conn, tunnel.NotListening
}

// dial connects to loopback and nowhere else, whatever a gateway asks for.
func (s *service) dial() (conn net.Conn, err error) {
	// A dead peer on loopback is noticed without keep-alives.
	dialer := net.Dialer{Timeout: dialTimeout, KeepAlive: -1}
	first := s.ipv6.Load()
	for _, ipv6 := range []bool{first, !first} {
		ip := loopback4
		if ipv6 {
			ip = loopback6
		}
		// Not DialTCP: it binds first, which takes the port from every other
		// destination and cannot reuse one in TIME_WAIT, so ports run out.
		tcp, dialErr := dialer.Dial("tcp", netip.AddrPortFrom(ip, s.port).String())
		if dialErr == nil {
			s.ipv6.Store(ipv6)
			s.answered.Store(true)
			return tcp, nil
		}
		if err == nil {
			err = dialErr
		}
	}
	s.answered.Store(false)
	return nil, err
}

// probe is for systems that do not list their listening ports. It connects only
// to a service that did not answer last time.
func (s *service) probe() bool {
	if !s.answered.Load() {
		if conn, err := s.dial(); err == nil {
			conn.Close()
		}
	}
	return s.answered.Load()
}

// watch keeps the states current: promptly after a change, when services tend
// to be starting, and every few seconds otherwise.
func (s *services) watch(ctx context.Context) {
	pause := backoff.Backoff{Min: 100 * time.Millisecond, Max: 3 * time.Second}
	for {
		s.check()
		next := time.After(min(pause.Next(), s.eagerness()))
		select {
		case <-ctx.Done():
			return
		case <-next:
		case <-s.recheck:
			pause.Reset()
		}
	}
}

func (s *services) check() {
	s.mu.Lock()
	byName, before := s.byName, s.states
	s.mu.Unlock()
	if len(byName)+len(before) == 0 {
		return
	}

	// While the workload starts, an old answer could show its last run's ports.
	maxAge := 100 * time.Millisecond
	if s.eagerness() != relaxed {
		maxAge = 0
	}
	listening, err := listeningPorts(maxAge)
	states := make(map[string]tunnel.Readiness, len(byName))
	for name, target := range byName {
		switch {
		case !s.allowed.has(target.port):
			states[name] = tunnel.NotAllowed
		case err == nil && listening[target.port], err != nil && target.probe():
			states[name] = tunnel.Up
		default:
			states[name] = tunnel.Down
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if !maps.Equal(byName, s.byName) {
		return // That was of another list or run, and the next check has been asked for.
	}
	news := !maps.Equal(states, before)
	for name, target := range byName {
		state := states[name]
		if state != tunnel.Down && !target.started {
			target.started, news = true, true
		}
		if state != target.logged && (state != tunnel.Down || !s.excused(target)) {
			target.logged = state
			s.logState(name, target.port, state)
		}
	}
	if news {
		s.states = states
		s.announce()
	}
}

func (s *services) logState(name string, port uint16, state tunnel.Readiness) {
	switch state {
	case tunnel.Up:
		s.log.Info("service is up", "service", name, "port", port)
	case tunnel.Down:
		s.log.Warn("nothing listens on the service's port on localhost", "service", name, "port", port)
	case tunnel.NotAllowed:
		s.log.Warn("the service's port is not in --allow-ports", "service", name, "port", port)
	}
}
