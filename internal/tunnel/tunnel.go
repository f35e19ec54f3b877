// Package tunnel is the protocol between a gateway and an agent, another gateway
// or "warren connect": many streams on one connection, over yamux or QUIC.
//
// A stream starts with a name and a newline, and then carries raw bytes. To
// what the transports offer, the protocol adds two signals. Credit says how
// much of a stream has been consumed, which lets the sender keep the receiver's
// memory bounded. Close says that an end is done with a stream and why, which
// tells an abort from a clean end. docs/internals/protocol.md has the wire format.
//
// Session and Stream (with budget and splice) are the same on every transport. The
// files yamux*, wire and websocket are one transport, and quic* and udp* the other.
// The files resume* build connections that outlive a session out of streams.
// The files control, sleep and connect define the messages that travel on streams.
package tunnel

import (
	"cmp"
	"errors"
	"fmt"
)

// MaxStreams is the number of streams that one end may have open at a time.
const MaxStreams = 16384

// maxName bounds a stream's first line.
const maxName = 512

var (
	// ErrTooManyStreams is returned by Open at MaxStreams.
	ErrTooManyStreams = fmt.Errorf("the tunnel already carries %d streams", MaxStreams)
	// ErrClosed is the error of a Session that this end closed.
	ErrClosed = errors.New("the tunnel was closed")
	// ErrLost is the error of a Stream whose Session has ended.
	ErrLost = errors.New("the tunnel was lost")

	errSilent   = errors.New("nothing was heard from the other end for too long")
	errProtocol = errors.New("the other end broke the tunnel protocol")
)

// A Code says why an end closed a stream. It is the error that the other end
// gets. A code that is not listed here means the same as Aborted.
type Code uint32

// The codes. Their values are part of the wire format.
const (
	// finished means that all that this end sent is complete, and it reads no more.
	finished Code = 0
	// Aborted means that the connection behind the stream broke or was cut.
	Aborted Code = 1
	// NotListening means that the agent could not connect to the service.
	NotListening Code = 2
	// UnknownService means that the agent has no service of that name.
	UnknownService Code = 3
	// PortNotAllowed means that the agent's --allow-ports leaves the service out, or another user's program has its port.
	PortNotAllowed Code = 4
	// NoSession means that this gateway does not hold the agent, and sent it nothing.
	NoSession Code = 5
	// Overloaded means that a limit was reached, and nothing was sent to the service.
	Overloaded Code = 6
	// Loop means that the service's port is one of the gateway's own.
	Loop Code = 7
	// UpstreamLost means that the tunnel that this stream was joined to has ended. It is the only
	// code after which a resumable connection lives on.
	UpstreamLost Code = 8
	// NoDescriptors means that the agent has no file descriptor to spare, and sent nothing to the service.
	NoDescriptors Code = 9
	// SSHOff means that the service is SSH, and the agent does not have FeatureSSH.
	SSHOff Code = 10
	// SSHDown means that the SSH server in the workload's container is not running.
	SSHDown Code = 11
	// UnknownConnection means that the agent does not have the connection that was to be resumed.
	UnknownConnection Code = 12
	// ResumeExpired means that a connection was detached for longer than its timeout.
	ResumeExpired Code = 13
	// Evicted means that a detached connection had to make room for newer ones.
	Evicted Code = 14
	// Revoked means that a connection's user lost access while it was detached.
	Revoked Code = 15
	// AgentStopped means that the agent is exiting.
	AgentStopped Code = 16
	// OtherAgent means that this gateway holds an agent, but not the one that was asked for.
	OtherAgent Code = 17
	// AgentRestarted is OtherAgent for an agent on the same host.
	AgentRestarted Code = 18
	// UDPOff means that the service is UDP, and the agent does not have FeatureUDP.
	UDPOff Code = 19
)

// Is makes a tunnel that was lost further on count as ErrLost.
func (c Code) Is(target error) bool { return c == UpstreamLost && target == ErrLost }

var codeTexts = map[Code]string{
	finished:       "the other end closed the connection",
	NotListening:   "nothing is listening on the service's port",
	UnknownService: "the agent does not know the service",
	PortNotAllowed: "the agent may not reach the service's port",
	NoSession:      "the agent is not connected",
	Overloaded:     "the workload has too many connections",
	Loop:           "the service's port is the gateway's own",
	UpstreamLost:   "the tunnel beyond the gateway was lost",
	NoDescriptors:  "the agent has run out of file descriptors",
	SSHOff:         "the agent runs without --ssh",
	UDPOff:         "the agent is too old to serve UDP",
	SSHDown:        "the SSH server is not running",

	UnknownConnection: "the agent no longer has the connection",
	ResumeExpired:     "the connection was interrupted for longer than its resume timeout",
	Evicted:           "too many connections were interrupted at once",
	Revoked:           "access was withdrawn while the connection was interrupted",
	AgentStopped:      "the agent was stopped",
	OtherAgent:        "another agent serves the workload now",
	AgentRestarted:    "the agent has restarted",
}

// codeFor returns the code that passes on the error that ended a stream, or its clean end.
func codeFor(err error) Code {
	code, ok := errors.AsType[Code](err)
	switch {
	case errors.Is(err, ErrLost):
		return UpstreamLost
	case err != nil && !ok:
		return Aborted
	}
	return code
}

func (c Code) Error() string { return cmp.Or(codeTexts[c], "the connection was aborted") }

// A Role says which streams an end of a tunnel accepts.
type Role int

// Gateways open streams and agents accept them, but the agent opens the control
// stream. Between gateways, the one that dials opens them.
const (
	// Opener accepts one stream at most.
	Opener Role = iota
	// Acceptor accepts as many as the other end may open.
	Acceptor
)

func (r Role) maxIncoming() int {
	if r == Opener {
		return 1
	}
	// On QUIC, new streams can overtake the signals that ended old ones.
	return 2 * MaxStreams
}
