package sessions

import (
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	maxSetupMessage = 1024

	// After paceBurst changes, a session reports one change of its setup each setupPace, and one of
	// its ports each portsPace. Each is a write of the status, and new ports are new routes for every gateway.
	paceBurst = 20
	setupPace = time.Second
	portsPace = 5 * time.Second
)

// findings are what a session has last reported of the inside of its workload, whose programs can change
// it at will.
type findings struct {
	setup paced[*gatewaypb.Setup]
	ports paced[*gatewaypb.FoundPorts]
}

// A paced value changes at a limited rate. The last change is never lost.
type paced[T proto.Message] struct {
	value   T
	limiter *rate.Limiter
	waiting bool // for a timer, which publishes the workload's sessions again
}

// next returns want, or the earlier value if it is too soon for a change. The caller holds w.mu.
func (p *paced[T]) next(w *Workload, pace time.Duration, want T) T {
	if p.waiting || proto.Equal(p.value, want) {
		return p.value
	}
	if p.limiter == nil {
		p.limiter = rate.NewLimiter(rate.Every(pace), paceBurst)
	}
	if p.limiter.Allow() {
		p.value = want
	} else {
		p.waiting = true
		time.AfterFunc(pace, func() { w.update(func() { p.waiting = false }) })
	}
	return p.value
}

func (s *session) setupReport() *gatewaypb.Setup {
	status := s.agent.Setup
	if status == nil {
		return nil
	}
	return &gatewaypb.Setup{
		State:   tunnel.Printable(string(status.State), maxAgentText),
		Message: tunnel.Printable(status.Message, maxSetupMessage),
		Rebuild: tunnel.Printable(status.Rebuild, 2*maxAgentText),
	}
}

func (s *session) portsReport(policy *route.Policy) *gatewaypb.FoundPorts {
	limit := int(policy.GetAutoPorts())
	if s.agent.Ports == nil || limit == 0 {
		return nil
	}
	found := &gatewaypb.FoundPorts{Labels: map[uint32]string{}}
	for _, p := range s.agent.Ports[:min(len(s.agent.Ports), limit)] {
		if port := uint32(p.Port); !s.wouldLoop(port, false) {
			found.Labels[port] = tunnel.Printable(p.Label, tunnel.MaxPortLabel)
		}
	}
	return found
}
