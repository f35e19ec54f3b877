//go:build e2e && linux

package faults

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/warren-rde/warren/test/must"
)

func TestRollingRestart(t *testing.T) {
	c := newCluster(t)
	// Only the balancer knows to avoid a gateway that is away.
	load := c.startLoad(t, c.entries[:1], c.workloads...)

	streams := c.openStreams(t, c.entries, c.workloads...)
	for _, cp := range c.controls {
		c.restart(t, cp.Server)
		load.awaitProgress(t)
	}
	wantIntact(t, streams)

	for _, g := range c.gateways {
		// These enter at the gateway, or leave by it, or both, or neither.
		streams := c.openStreams(t, []entry{g.entry(), without(c.gateways, g)[0].entry()}, c.workloads...)
		terminate(t, g.Process)
		eventually(t, g.Name+" to stop accepting", func() error {
			conn, err := c.client.DialContext(t.Context(), "tcp", g.Addr(httpPort))
			if errors.Is(err, syscall.ECONNREFUSED) {
				return nil
			} else if err == nil {
				conn.Close()
			}
			return fmt.Errorf("connecting gives %w", err)
		})
		wantIntact(t, streams)
		awaitExit(t, g.Process)
		if lines := g.Lines("still open", "--drain-timeout"); len(lines) > 0 {
			t.Errorf("%s had nothing to wait for, but said %q", g.Name, lines)
		}
		must.Do(t, g.Start())
		load.awaitProgress(t)
	}
	c.checkControlPlane(t, c.entries)
	load.finish(t, noFlows)
}
