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

	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// A stream for a new service can overtake the list that announces it.
	listPatience = 2 * time.Second
	// Loopback answers at once, unless the service's backlog is full.
	dialTimeout = 30 * time.Second
	// ownDescriptors is the least that an agent keeps for its tunnels, files and command.
	ownDescriptors = 32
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
	// sharedMachine says that other users' programs may listen on this loopback.
	sharedMachine bool
	onConnection  func() // or nil
	counters      *counters
	// maxSockets bounds sockets, the connections to services that are open or being made.
	maxSockets int64
	sockets    atomic.Int64
	shortage   rate.Sometimes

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
	// ownerAdded says that no administrator has chosen the port.
	ownerAdded bool
	ipv6       atomic.Bool // the family that answered last, to be tried first
	// answered is the outcome of the last attempt to connect.
	answered atomic.Bool

	// These are guarded by services.mu. started says that it has been up since the
	// workload started, or never will be.
	started bool
	logged  tunnel.Readiness
}

func newServices(log *slog.Logger, allowed portSet, initial []tunnel.Service, activity *activity) *services {
	s := &services{log: log, allowed: allowed, activity: activity, began: time.Now(), recheck: make(chan struct{}, 1), changed: make(chan struct{})}
	s.maxSockets, s.shortage.Interval = int64(descriptors.Spare(ownDescriptors)), time.Minute
	s.set(initial)
	return s
}

// set replaces the list. Open connections are the gateway's to close.
func (s *services) set(list []tunnel.Service) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := make(map[string]*service, len(list))
	for _, item := range list {
		if known := s.byName[item.Name]; known != nil && known.port == item.Port && known.ownerAdded == item.OwnerAdded {
			next[item.Name] = known
		} else {
			next[item.Name] = &service{port: item.Port, ownerAdded: item.OwnerAdded}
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
	s.sockets.Add(1)
	defer s.sockets.Add(-1)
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
	if s.sockets.Load() > s.maxSockets {
		return nil, s.outOfDescriptors()
	}
	if s.mustBeOwn(target) {
		switch listening, err := listeningPorts(0); {
		case descriptors.Exhausted(err):
			return nil, s.outOfDescriptors()
		case err != nil || listening[target.port] == foreignListener:
			s.checkSoon()
			return nil, tunnel.PortNotAllowed
		case listening[target.port] == noListener:
			return nil, tunnel.NotListening
		}
	}
	// A service whose backlog is full makes the attempt last, and the client may go meanwhile.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stream.OnAbort(cancel)
	conn, err := target.dial(ctx)
	if descriptors.Exhausted(err) {
		return nil, s.outOfDescriptors()
	}
	if states, _ := s.readiness(); (err == nil) != (states[name] == tunnel.Up) {
		s.checkSoon()
	}
	if err != nil {
		s.log.Debug("cannot reach a service", "service", name, "reason", err)
	}
	return conn, tunnel.NotListening
}

// mustBeOwn reports whether a service may be reached only if this user's program listens there.
// Otherwise a workspace's owner could publish a neighbour's app.
func (s *services) mustBeOwn(target *service) bool {
	return target.ownerAdded && s.sharedMachine && len(s.allowed) == 0
}

func (s *services) outOfDescriptors() tunnel.Code {
	s.shortage.Do(func() {
		s.log.Warn("the agent has run out of file descriptors, and refuses new connections; "+descriptors.Advice, "descriptors", descriptors.Limit())
	})
	return tunnel.NoDescriptors
}

// dial connects to loopback and nowhere else, whatever a gateway asks for.
func (s *service) dial(ctx context.Context) (conn net.Conn, err error) {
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
		tcp, dialErr := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(ip, s.port).String())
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
		if conn, err := s.dial(context.Background()); err == nil {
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
	if descriptors.Exhausted(err) {
		s.outOfDescriptors()
		return // That says nothing about the services.
	}
	states := make(map[string]tunnel.Readiness, len(byName))
	for name, target := range byName {
		switch {
		case !s.allowed.has(target.port), s.mustBeOwn(target) && (err != nil || listening[target.port] == foreignListener):
			states[name] = tunnel.NotAllowed
		case err == nil && listening[target.port] != noListener, err != nil && target.probe():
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
		if len(s.allowed) > 0 {
			s.log.Warn("the service's port is not in --allow-ports", "service", name, "port", port)
		} else {
			s.log.Warn("the program on the service's port is not known to be this user's; name the port in --allow-ports to serve it anyway", "service", name, "port", port)
		}
	}
}
