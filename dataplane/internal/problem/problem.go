// Package problem lists the reasons for which a gateway refuses a client or an agent,
// or fails to serve one, in words for people and for programs.
package problem

import (
	"cmp"
	"errors"

	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/tunnel"
)

// A Problem is why the gateway did not pass something on.
type Problem struct {
	Status int
	// Reason is for programs. It is a metric's label, and the Warren-Error header.
	Reason string
	// Summary and Remedy are for people. Text in backquotes is a command or a field.
	Summary, Remedy string
}

func (p *Problem) Error() string { return p.Summary }

// Message returns all that is for people, on one line.
func (p *Problem) Message() string { return p.Summary + ". " + p.Remedy }

// WithCause returns a copy whose summary names the cause, if there is one.
func (p *Problem) WithCause(cause string) *Problem {
	explained := *p
	if cause != "" {
		explained.Summary += ": " + cause
	}
	return &explained
}

// From returns the problem behind any failure to use a service.
func From(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	if errors.Is(err, tunnel.ErrLost) || NotResumed(err) != nil {
		return TunnelLost
	}
	return cmp.Or(FromAgent(err), BadResponse)
}

// FromAgent returns nil unless err is a tunnel's code that says that the service was never reached.
func FromAgent(err error) *Problem {
	code, _ := errors.AsType[tunnel.Code](err)
	switch code {
	case tunnel.NoSession:
		return NoAgent
	case tunnel.NotListening, tunnel.UnknownService:
		return NotListening
	case tunnel.PortNotAllowed:
		return PortNotAllowed
	case tunnel.SSHOff:
		return SSHOff
	case tunnel.UDPOff:
		return UDPOff
	case tunnel.SSHDown:
		return SSHDown
	case tunnel.Overloaded:
		return WorkloadLimit
	case tunnel.NoDescriptors:
		return AgentNoDescriptors
	case tunnel.Loop:
		return Loop
	}
	return nil
}

// NotResumed returns nil unless err says why an interrupted connection is gone for good.
func NotResumed(err error) *Problem {
	switch code, _ := errors.AsType[tunnel.Code](err); code {
	case tunnel.UnknownConnection, tunnel.ResumeExpired, tunnel.Evicted, tunnel.Revoked, tunnel.AgentStopped, tunnel.OtherAgent, tunnel.AgentRestarted:
		return CannotResume.WithCause(code.Error())
	}
	return nil
}

// FromUpstream returns the problem behind a failure to use an endpoint of a foreign xDS server.
func FromUpstream(err error) *Problem {
	if descriptors.Exhausted(err) {
		return NoDescriptors
	}
	return UpstreamFailed
}
