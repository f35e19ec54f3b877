package idle

import (
	"testing"
	"time"

	"github.com/warren-rde/warren/internal/tunnel"
)

func TestOnlyAnAnswerMakesAFlowUse(t *testing.T) {
	for _, quietBelow := range []int64{0, 1024} {
		inPod(t, quietBelow, func(_ *testing.T, p *pod) {
			answered, ignored := p.activity.NewFlow(), p.activity.NewFlow()
			p.after(ttl/2, tunnel.Idle)
			answered.Received(2000)
			answered.Answered(0)
			// Neither an open flow nor datagrams without an answer put off the sleep.
			for range (ttl - time.Second) / time.Second {
				time.Sleep(time.Second)
				answered.Received(2000)
				ignored.Received(2000)
			}
			p.after(0, tunnel.Idle)
			ignored.Close()
			answered.Close()
			p.after(4*time.Second, tunnel.Due)
		})
	}
}

func TestAnAnsweredFlowWakesFromAFreeze(t *testing.T) {
	inPod(t, 0, func(_ *testing.T, p *pod) {
		answered, ignored := p.activity.NewFlow(), p.activity.NewFlow()
		answered.Answered(1)
		p.freezeNow()
		ignored.Received(1)
		p.needs(0, tunnel.Paused)
		answered.Received(1)
		p.needs(0, tunnel.Thawed)
		answered.Answered(1)
		p.needs(0, tunnel.Wanted)
	})
}
