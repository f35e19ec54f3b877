//go:build linux

package outage

import (
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
)

const (
	// offlineTime is how long a host has no address between two networks.
	offlineTime = 1500 * time.Millisecond
	// sleepTime is longer than a gateway keeps a silent connection.
	sleepTime = 35 * time.Second
)

// A Fault breaks something. It returns the time from which connections could flow again, and
// what repairs the site once they do.
type Fault func(*Site) (since time.Time, repair func())

// An Event is something that open connections survive.
type Event struct {
	Name   string
	Faults []Fault
	// Ends returns the nodes whose plain clients are lost with them. It may be nil.
	Ends func(*Site) []*Node
}

// Together returns the event of several at once. At most one of them may move a host to the spare node.
func Together(name string, events ...Event) Event {
	all := Event{Name: name, Ends: func(s *Site) (nodes []*Node) {
		for _, e := range events {
			nodes = append(nodes, s.Ended(e)...)
		}
		return nodes
	}}
	for _, e := range events {
		all.Faults = append(all.Faults, e.Faults...)
	}
	return all
}

// Ended returns the nodes whose plain clients do not survive an event.
func (s *Site) Ended(e Event) []*Node {
	if e.Ends == nil {
		return nil
	}
	return e.Ends(s)
}

// Run injects an event's faults, and calls flowing, which waits until the connections work. It then repairs the site.
func (s *Site) Run(e Event, flowing func(since time.Time)) {
	var since time.Time
	repairs := make([]func(), len(e.Faults))
	for i, fault := range e.Faults {
		since, repairs[i] = fault(s)
	}
	flowing(since)
	for _, repair := range repairs {
		repair()
	}
	s.settle()
}

func event(name string, fault Fault, ends func(*Site) []*Node) Event {
	return Event{name, []Fault{fault}, ends}
}

func entry(s *Site) []*Node  { return []*Node{s.Entry} }
func holder(s *Site) []*Node { return []*Node{s.Holder} }

func everyNode(s *Site) []*Node { return []*Node{s.Entry, s.Holder, s.Spare} }

// These events suit every site.
var (
	UserReset  = event("the user's connection is reset", resetUser, nil)
	AgentReset = event("the agent's connection is reset", resetAgents, nil)
	UserMoves  = event("the user's address changes", func(s *Site) (time.Time, func()) { return s.renumber(s.Laptop.Host) }, nil)
	AgentMoves = event("the agent's address changes", func(s *Site) (time.Time, func()) { return s.renumber(s.Machine) }, nil)
)

// These need a spare node.
var (
	UserPathSilent  = event("the user's path goes silent", silenceUserPath, nil)
	AgentPathSilent = event("the agent's path goes silent", silenceAgentPath, nil)
	EntryKilled     = event("the entry is killed", endEntry(syscall.SIGKILL), entry)
	HolderKilled    = event("the holder is killed", endHolder(syscall.SIGKILL), holder)
)

// These are for NewMesh.
var (
	MeshPathSilent = event("the path between gateways goes silent", silenceMeshPath, entry)
	EntryStopped   = event("the entry is stopped", endEntry(syscall.SIGTERM), entry)
	HolderStopped  = event("the holder is stopped", endHolder(syscall.SIGTERM), holder)
)

// These are for NewEnvoy.
var (
	GatewayKilled  = event("a gateway behind Envoy is killed", endGateway(syscall.SIGKILL), everyNode)
	GatewayStopped = event("a gateway behind Envoy is stopped", endGateway(syscall.SIGTERM), everyNode)
)

// These are for NewUp.
var (
	UpKilled    = event("warrend up is killed", restartUp(syscall.SIGKILL), everyNode)
	UpRestarted = event("warrend up is restarted", restartUp(syscall.SIGTERM), everyNode)
)

// These are for NewMesh with the link Distant, and agents on the transport "auto" that have reached QUIC.
var (
	ToWebSocket = event("the tunnel moves to WebSocket", moveToWebSocket, holder)
	ToQUIC      = event("the tunnel moves to QUIC", func(s *Site) (time.Time, func()) { return s.awaitTransport("quic"), func() {} }, nil)
	UDPBlocked  = event("UDP is blocked", blockUDP, nil)
)

// Distant is far enough for an agent to prefer QUIC.
var Distant = netlab.Link{Rate: 100e6, Delay: 5 * time.Millisecond, Queue: 50 * time.Millisecond}

func resetUser(s *Site) (time.Time, func()) {
	since := time.Now()
	must.Do(s.t, s.Laptop.ResetTCP(s.address))
	return since, func() {}
}

// resetAgents sends QUIC's packets to a gateway that does not know the connection, if there is one.
func resetAgents(s *Site) (time.Time, func()) {
	since := time.Now()
	if s.quicHolder != nil {
		s.quicHolder = s.otherGateway(s.quicHolder)
	} else {
		s.Holder, s.Spare = s.Spare, s.Holder
	}
	s.routeAgents(s.Holder)
	must.Do(s.t, errors.Join(s.Machine.ResetTCP(s.address), s.Machine.ForgetUDP()))
	return since, func() {}
}

func (s *Site) renumber(host *netlab.Host) (time.Time, func()) {
	must.Do(s.t, host.Renumber(offlineTime))
	return time.Now(), func() {}
}

// healer returns a function that heals a fault, which must have dropped something.
func (s *Site) healer(fault *netlab.Fault, err error) func() {
	must.Do(s.t, err)
	return func() {
		if must.Get(fault.Dropped())(s.t) == 0 {
			s.t.Fatal("the fault dropped no packet")
		}
		must.Do(s.t, fault.Heal())
	}
}

// leaveEntry has the laptop try its entry and the spare in turn, and returns the one that is to fail.
func (s *Site) leaveEntry() *Node {
	s.routeUser(s.Entry, s.Spare)
	s.Entry, s.Spare = s.Spare, s.Entry
	return s.Spare
}

// leaveHolder does that for the agents.
func (s *Site) leaveHolder() *Node {
	s.routeAgents(s.Holder, s.Spare)
	s.Holder, s.Spare = s.Spare, s.Holder
	return s.Spare
}

func silenceUserPath(s *Site) (time.Time, func()) {
	heal := s.healer(s.Lab.Partition([]*netlab.Host{s.Laptop.Host}, hosts(s.leaveEntry())))
	return time.Now(), heal
}

func silenceAgentPath(s *Site) (time.Time, func()) {
	silent := []*Node{s.leaveHolder()}
	if s.quicHolder != nil {
		silent = append(silent, s.leaveQUICHolder())
	}
	heal := s.healer(s.Lab.Partition([]*netlab.Host{s.Machine}, hosts(silent...)))
	return time.Now(), heal
}

// leaveQUICHolder is leaveHolder for QUIC beside Envoy.
func (s *Site) leaveQUICHolder() *Node {
	old := s.quicHolder
	s.quicHolder = s.otherGateway(old)
	s.redirect("udp", s.Machine, old, s.quicHolder)
	return old
}

func silenceMeshPath(s *Site) (time.Time, func()) {
	heal := s.healer(s.Lab.Partition(hosts(s.leaveEntry()), hosts(s.Holder)))
	return time.Now(), heal
}

// end returns once the node has ended. Its repair starts it again.
func (s *Site) end(n *Node, signal syscall.Signal) (time.Time, func()) {
	since := time.Now()
	must.Do(s.t, n.Process.Stop(signal))
	if lines := n.Process.Lines("still open", "--drain-timeout"); len(lines) > 0 {
		s.t.Fatal("a gateway waited for connections that it could hand over: ", lines)
	}
	return since, func() { must.Do(s.t, n.Start()) }
}

func endEntry(signal syscall.Signal) Fault {
	return func(s *Site) (time.Time, func()) { return s.end(s.leaveEntry(), signal) }
}

func endHolder(signal syscall.Signal) Fault {
	return func(s *Site) (time.Time, func()) { return s.end(s.leaveHolder(), signal) }
}

// endGateway takes the one that has the agent on QUIC. Envoy chooses for everyone else, so it takes two to hit them all.
func endGateway(signal syscall.Signal) Fault {
	return func(s *Site) (time.Time, func()) { return s.end(s.leaveQUICHolder(), signal) }
}

func restartUp(signal syscall.Signal) Fault {
	return func(s *Site) (time.Time, func()) {
		_, start := s.end(s.Entry, signal)
		start()
		return time.Now(), func() {}
	}
}

// moveToWebSocket stops the holder while UDP does not reach the spare.
func moveToWebSocket(s *Site) (time.Time, func()) {
	fault := must.Get(s.Lab.PartitionUDP([]*netlab.Host{s.Machine}, hosts(s.Spare)))(s.t)
	old := s.leaveHolder()
	s.routeAgents(s.Holder)
	since, start := s.end(old, syscall.SIGTERM)
	s.awaitTransport("websocket")
	return since, func() {
		start()
		must.Do(s.t, fault.Heal())
	}
}

func blockUDP(s *Site) (time.Time, func()) {
	heal := s.healer(s.Lab.BlockUDP(s.Machine))
	return s.awaitTransport("websocket"), heal
}

// AwaitQUIC waits until every agent is on QUIC.
func (s *Site) AwaitQUIC() { s.awaitTransport("quic") }

// awaitTransport returns when it began to wait.
func (s *Site) awaitTransport(transport string) time.Time {
	since := time.Now()
	for _, w := range s.Workloads {
		w.awaitTransport(transport)
	}
	return since
}

// Sleep stops the laptop's programs and cuts it off. wake first waits until every gateway has given
// it up. It returns when the laptop woke, which may use any of the site's nodes.
func (l *Laptop) Sleep() (wake func() time.Time) {
	s := l.site
	l.signal(syscall.SIGSTOP)
	heal, end := s.healer(s.Lab.CutOff(l.Host)), time.Now().Add(sleepTime)
	return func() time.Time {
		time.Sleep(time.Until(end))
		s.redirect("tcp", l.Host, slices.Compact(everyNode(s))...)
		heal()
		l.signal(syscall.SIGCONT)
		return time.Now()
	}
}
