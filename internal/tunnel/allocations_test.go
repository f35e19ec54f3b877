//go:build !race

package tunnel

import (
	"io"
	"net"
	"testing"

	"github.com/warren-rde/warren/test/must"
)

// The counts are for both ends together. yamux makes two for each frame and twenty for
// a stream, and TLS one for each record. Warren makes none for data.
func TestAllocations(t *testing.T) {
	p := webSocketPair(t, true)
	defer p.gateway.Close()
	defer p.agent.Close()
	pass := func(from, to net.Conn, message []byte) {
		must.Value(from.Write(message))
		must.Value(io.ReadFull(to, message))
	}
	client, service := p.spliced(t)
	small, large := make([]byte, 64), make([]byte, 32<<10)
	for _, c := range []struct {
		name string
		most float64
		work func()
	}{
		{"an echo", 6, func() { pass(client, service, small); pass(service, client, small) }},
		{"32 KiB", 5, func() { pass(client, service, large) }},
		{"a stream's life", 48, func() {
			opened, accepted := p.stream()
			pass(opened, accepted, small)
			opened.Close()
			accepted.Close()
		}},
	} {
		if got := testing.AllocsPerRun(1000, c.work); got > c.most {
			t.Errorf("%s takes %v allocations, want at most %v", c.name, got, c.most)
		}
	}
}
