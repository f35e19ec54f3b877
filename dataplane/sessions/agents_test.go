package sessions

import (
	"crypto/sha256"
	"log/slog"
	"strings"
	"testing"

	"github.com/warren-rde/warren/dataplane/internal/instance"
	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/internal/uplink"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/test/must"
)

// newTestAgents returns those of a gateway that has not reached its control plane.
func newTestAgents() *Agents {
	self := instance.New("test", slog.New(slog.DiscardHandler), nil)
	self.Configured.Store(true)
	self.Uplink = must.Value(uplink.New(uplink.Config{ControlPlanes: []string{"127.0.0.1:1"}, JoinToken: strings.Repeat("t", 40)}))
	return New(Config{Instance: self})
}

func TestWorkloadsCanShareAToken(t *testing.T) {
	const token = "a token from an authSecret" //nolint:gosec // It opens nothing.
	hash, agents := sha256.Sum256([]byte(token)), newTestAgents()
	policy := func(name string, hashes ...[]byte) *route.Policy {
		return route.NewPolicy(&gatewaypb.Workload{Uid: name, Namespace: "team", Name: name, TokenHashes: hashes})
	}
	want := func(claimed string, admitted *Workload, refusal *problem.Problem) {
		t.Helper()
		w, _, refused := agents.admit(tunnel.Credentials{Token: token, Workload: claimed})
		if refused != refusal || w != admitted {
			t.Errorf("an agent for %q got %p and %v, want %p and %v", claimed, w, refused, admitted, refusal)
		}
	}
	a, b := agents.NewWorkload("a", policy("a", hash[:]), func() {}), agents.NewWorkload("b", policy("b", hash[:]), func() {})
	agents.Reindex(nil, a)
	agents.Reindex(nil, b)
	want("team/a", a, nil)
	want("team/b", b, nil)
	want("team/c", nil, problem.OtherWorkload)
	want("", nil, problem.SharedToken)
	b.SetPolicy(policy("b"))
	agents.Reindex(b, b)
	want("team/b", nil, problem.OtherWorkload)
	want("", a, nil)
}
