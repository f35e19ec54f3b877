//go:build e2e

package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestEnvoyLeavesUDPPortsToGateways(t *testing.T) {
	t.Parallel()
	in := up(t)
	w := in.expose(newUDPEcho(t, "127.0.0.1", "public").Service)
	port := w.status.Service("echo").Port
	envoy := in.behindEnvoy()
	rigtest.Expect(t, "Envoy's having the port", strings.Contains(must.Get(envoy.Get("/listeners"))(t), fmt.Sprintf(":%d\n", port)), false)
	checkFlows(t, in.agentGateway.Addr(port))
	// Loopback's plain HTTP port needs no certificate for Envoy's address.
	_, local := w.forwardUDP("echo", in.token("user", "alice"), "--server", "http://"+in.entry.Addr(in.entry.HTTPPort))
	checkFlows(t, local)
}
