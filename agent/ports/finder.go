package ports

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// findInterval leaves the console a second of the two in which a new port should show.
	findInterval = 800 * time.Millisecond
	// closedGrace is how long a port keeps its link once it has closed. Development servers restart often.
	closedGrace = 10 * time.Second
	// startGrace is how long a port that had a link before a start or a wake may take to open again.
	startGrace = 30 * time.Second
	// firstEphemeralPort starts the range from which Linux picks a port for a program that wants any.
	firstEphemeralPort = 32768
)

// A Finder lists the ports on which the workload listens beyond its services. It does nothing unless
// a gateway asks for them, nor while the workload sleeps.
type Finder struct {
	allowed allowList
	// ownOnly leaves out the ports of other users' programs.
	ownOnly bool
	// These ask the kernel, except in tests.
	listeners func(maxAge time.Duration) (listeners, error)
	programs  func() map[uint16]program
	updated   chan struct{}

	mu       sync.Mutex
	limit    int
	awake    bool
	slept    uint64 // as in tunnel.SleepOrder
	services []tunnel.Service
	ports    map[uint16]*foundPort
	report   []tunnel.FoundPort // replaced, never modified
	changed  chan struct{}      // closed when report changes
}

type foundPort struct {
	program program
	// since is when it was first found, and seen when it was last open.
	since, seen time.Time
	// expected ends the startGrace of a port that had a link before a start or a wake.
	expected time.Time
	open     bool // at the last look
}

func newFinder(allowed allowList, ownOnly bool) *Finder {
	return &Finder{
		allowed: allowed, ownOnly: ownOnly, listeners: listeningPorts, programs: listeningPrograms,
		updated: make(chan struct{}, 1), ports: map[uint16]*foundPort{}, changed: make(chan struct{}),
	}
}

// Update takes a gateway's message. It does not block.
func (f *Finder) Update(state tunnel.GatewayState) {
	f.mu.Lock()
	defer f.mu.Unlock()
	order := cmp.Or(state.Sleep, &tunnel.SleepOrder{})
	awake := order.Step != tunnel.StepSleep
	// The order to wake may have replaced the order to sleep on its way.
	if awake && (!f.awake || order.Slept != f.slept) {
		// The request that has woken the workload may be for one of these.
		now := time.Now()
		for _, s := range state.Services {
			if s.Found {
				p := cmp.Or(f.ports[s.Port], &foundPort{since: now})
				p.expected = now.Add(startGrace)
				f.ports[s.Port] = p
			}
		}
	}
	if awake != f.awake || state.AutoPorts != f.limit {
		select {
		case f.updated <- struct{}{}:
		default:
		}
	}
	f.limit, f.awake, f.slept, f.services = state.AutoPorts, awake, order.Slept, state.Services
}

// Report returns the ports, or nil before the first look, and a channel that is closed when they change.
func (f *Finder) Report() ([]tunnel.FoundPort, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.report, f.changed
}

// Run looks for ports until ctx ends. attributes returns what devcontainer.json says about them.
func (f *Finder) Run(ctx context.Context, attributes func() []setup.PortAttribute) {
	ticker := time.NewTicker(findInterval)
	defer ticker.Stop()
	for {
		f.mu.Lock()
		active := f.awake && f.limit > 0
		f.mu.Unlock()
		var tick <-chan time.Time
		if active {
			f.look(attributes())
			tick = ticker.C
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case <-f.updated:
		}
	}
}

func (f *Finder) look(attributes []setup.PortAttribute) {
	// After any other error nothing is found, as on a system that does not list its ports.
	listening, err := f.listeners(findInterval / 10)
	if descriptors.Exhausted(err) {
		return
	}
	var programs map[uint16]program
	if f.anyOpened(listening) {
		programs = f.programs()
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	for port, kind := range listening {
		if !f.mayList(port, kind) {
			continue
		}
		p := cmp.Or(f.ports[port], &foundPort{since: now})
		if !p.open {
			p.program = programs[port]
		}
		p.seen = now
		f.ports[port] = p
	}
	for port, p := range f.ports {
		p.open = f.mayList(port, listening[port])
		if now.Sub(p.seen) > closedGrace && now.After(p.expected) {
			delete(f.ports, port)
		}
	}
	if report := f.choose(attributes); f.report == nil || !slices.Equal(report, f.report) {
		f.report = report
		close(f.changed)
		f.changed = make(chan struct{})
	}
}

func (f *Finder) mayList(port uint16, kind listenerKind) bool {
	return f.allowed.allows(port) && (kind == ownListener || kind == foreignListener && !f.ownOnly)
}

// anyOpened reports whether a port has opened since the last look. Only that is worth reading /proc for.
func (f *Finder) anyOpened(listening listeners) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for port, kind := range listening {
		if p := f.ports[port]; f.mayList(port, kind) && (p == nil || !p.open) {
			return true
		}
	}
	return false
}

// choose returns the ports to report, in order of their numbers, and never nil. If there are too many, those
// that devcontainer.json forwards come first, and those that the kernel picked last, since they are mostly
// the private affair of editors and language servers. Otherwise the older port keeps its link.
func (f *Finder) choose(attributes []setup.PortAttribute) []tunnel.FoundPort {
	type candidate struct {
		tunnel.FoundPort
		rank  int
		since time.Time
	}
	all := maps.Clone(f.ports)
	for _, a := range attributes {
		if a.Forward && a.From != 0 && all[a.From] == nil {
			all[a.From] = &foundPort{}
		}
	}
	var candidates []candidate
	for port, p := range all {
		a := attributeOf(attributes, port)
		isService := slices.ContainsFunc(f.services, func(s tunnel.Service) bool { return s.Port == port && !s.Found && s.Protocol != tunnel.ProtocolUDP })
		if a.Ignore || isService || p.program.isWarren || !f.allowed.allows(port) {
			continue
		}
		c := candidate{FoundPort: tunnel.FoundPort{Port: port, Label: tunnel.Printable(cmp.Or(a.Label, p.program.name), tunnel.MaxPortLabel)}, since: p.since}
		switch {
		case a.Forward:
			c.since = time.Time{} // Its place does not depend on whether it is in use.
		case port < firstEphemeralPort:
			c.rank = 1
		default:
			c.rank = 2
		}
		candidates = append(candidates, c)
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), a.since.Compare(b.since), cmp.Compare(a.Port, b.Port))
	})
	report := []tunnel.FoundPort{}
	for _, c := range candidates[:min(len(candidates), max(f.limit, 0))] {
		report = append(report, c.FoundPort)
	}
	slices.SortFunc(report, func(a, b tunnel.FoundPort) int { return cmp.Compare(a.Port, b.Port) })
	return report
}

func attributeOf(attributes []setup.PortAttribute, port uint16) setup.PortAttribute {
	for _, a := range attributes {
		if a.From <= port && port <= a.To {
			return a
		}
	}
	return setup.PortAttribute{}
}

// await waits while a port is closed that is expected to open. A wake does not wait for found ports, so
// only the connections to them do.
func (f *Finder) await(ctx context.Context, port uint16) {
	const interval = 50 * time.Millisecond
	for maxAge := time.Duration(0); f.expects(port); maxAge = interval {
		if listening, err := f.listeners(maxAge); err != nil || listening[port] != noListener || !backoff.Sleep(ctx, interval) {
			return
		}
	}
}

func (f *Finder) expects(port uint16) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.ports[port]
	return p != nil && time.Now().Before(p.expected)
}
