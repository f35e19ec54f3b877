package dataplane

import (
	"crypto/sha256"
	"testing"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/tunnel"
)

func TestWorkloadsCanShareAToken(t *testing.T) {
	const token = "a token from an authSecret" //nolint:gosec // It opens nothing.
	hash, g := sha256.Sum256([]byte(token)), new(Gateway)
	g.table = newTable(g)
	set := func(name string, hashes ...[]byte) {
		g.table.setWorkload(name, &gatewaypb.Workload{Uid: name, Namespace: "team", Name: name, TokenHashes: hashes}, true)
	}
	want := func(claimed, admitted string, refusal *problem) {
		t.Helper()
		w, _, refused := g.admit(tunnel.Credentials{Token: token, Workload: claimed})
		if refused != refusal || w != g.table.workload(admitted) {
			t.Errorf("an agent for %q got %v and %v, want %q and %v", claimed, w, refused, admitted, refusal)
		}
	}
	set("a", hash[:])
	set("b", hash[:])
	want("team/a", "a", nil)
	want("team/b", "b", nil)
	want("team/c", "", errOtherWorkload)
	want("", "", errSharedToken)
	set("b")
	want("team/b", "", errOtherWorkload)
	want("", "a", nil)
}
