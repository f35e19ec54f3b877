//go:build e2e && linux

package faults

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/exchange"
)

func TestLoss(t *testing.T) {
	c := newCluster(t)
	c.runScenario(t, "on the agents' links", func(t *testing.T, c *cluster) func(*flow) bool {
		// A fault for each, so that each is seen to lose packets.
		heals := mapSlice(c.workloads, func(w *workload) func() { return healer(t, must.Get(c.lab.Lose(1, w.host))(t)) })
		wantIntact(t, c.openStreams(t, c.entries, c.workloads...))
		for _, heal := range heals {
			heal()
		}
		return noFlows
	})
	c.runScenario(t, "on a gateway's link", func(t *testing.T, c *cluster) func(*flow) bool {
		heal := healer(t, must.Get(c.lab.Lose(1, c.gateways[0].host))(t))
		wantIntact(t, c.openStreams(t, c.entries, c.workloads...))
		heal()
		return noFlows
	})
}

func TestClientAddress(t *testing.T) {
	c := newEmptyCluster(t)
	c.awaitSteadyState(t)
	stranger := must.Get(c.lab.AddHost())(t)
	// If a gateway took any of these for the client, it would let the stranger in.
	c.allowFrom = []string{c.client.IP + "/32", c.balancer.IP + "/32"}
	for _, g := range c.gateways {
		c.allowFrom = append(c.allowFrom, g.IP+"/32")
	}
	w := c.addServedWorkload(t, c.entries)

	// Of three connections in a row through HAProxy, two take the hop.
	for _, e := range c.entries {
		for _, secure := range []bool{false, true} {
			for range replicas {
				l := c.flow(freshGet, e, w)
				header := must.Get(exchange.Request(t.Context(), l.transport, w.url(l.service, secure), l.order()))(t)
				if got := header.Values("Saw-Forwarded-For"); !slices.Equal(got, []string{c.client.IP}) {
					t.Errorf("%v: X-Forwarded-For is %q, want %s", l, got, c.client.IP)
				}
			}
		}
		for k, refusal := range map[exchangeKind]string{freshGet: http.StatusText(http.StatusForbidden), echo: ""} {
			for range replicas {
				l := c.flow(k, e, w)
				must.Do(t, l.once(t.Context(), rig.Timeout))
				l.from = stranger
				o := l.order()
				if err := l.exchange(t.Context(), o); err == nil || !strings.Contains(err.Error(), refusal) || c.ledger.Arrivals(o.ID) > 0 {
					t.Errorf("%v from a stranger: got %v, want a refusal", l, err)
				}
			}
		}
	}
}

// newFarSite returns one gateway, and a workload on `auto` that is far enough from
// it to prefer QUIC. Its agent does not run yet.
func newFarSite(t *testing.T) (*site, []entry, *workload) {
	lab, r := newLab(t)
	s, host := newSite(t, lab, r), must.Get(lab.AddHost())(t)
	s.server = fmt.Sprintf("https://%s:%d", host.IP, httpsPort)
	must.Get(r.Up(rig.Options{Host: host.Host, Site: s.Site, Flags: []string{"--public-url", s.server, "--default-tcp-access", "public"}}))(t)
	s.open(t)
	far := must.Get(lab.AddDistantHost(netlab.Link{Rate: 100e6, Delay: 10 * time.Millisecond, Queue: 50 * time.Millisecond}))(t)
	return s, []entry{{ip: host.IP}}, s.addWorkload(t, "far", far, "auto")
}

func TestAgentChangesAddress(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		transport string
		offline   time.Duration
	}{{"quic", 0}, {"quic", 2 * time.Second}, {"websocket", 2 * time.Second}} {
		t.Run(fmt.Sprint(c.transport, " offline for ", c.offline), func(t *testing.T) {
			s, entries, w := newFarSite(t)
			w.transport = c.transport
			s.restartAgent(t, w)
			s.awaitService(t, entries, w)
			load := s.startLoad(t, entries, w)
			for range 2 {
				streams := s.openStreams(t, entries, w)
				must.Do(t, w.host.Renumber(c.offline))
				wantIntact(t, streams)
			}
			load.finish(t, noFlows)
		})
	}
}

func TestAutoWithoutUDP(t *testing.T) {
	s, entries, w := newFarSite(t)
	heal := healer(t, must.Get(s.lab.BlockUDP(w.host))(t))
	w.agentFlags = []string{"--log-level", "debug"}
	s.restartAgent(t, w)
	s.awaitService(t, entries, w)
	load, streams := s.startLoad(t, entries, w), s.openStreams(t, entries, w)

	// The agent did not wait for QUIC if it connected before any attempt had failed.
	const givenUp = "QUIC is not available"
	must.Do(t, w.agent.WaitLog(givenUp))
	before, _, _ := strings.Cut(w.agent.Log(), "transport=websocket")
	if strings.Contains(before, givenUp) || strings.Contains(before, "cannot connect") {
		t.Error("the agent tried something else before it connected by WebSocket")
	}

	heal()
	must.Do(t, w.agent.WaitLog("connected", "transport=quic"))
	wantIntact(t, streams)
	load.finish(t, noFlows)
}
