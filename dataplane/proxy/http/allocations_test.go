//go:build !race

package httpproxy

import (
	"strings"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
)

// Most of the count is net/http's, for reading and writing two messages each way.
func TestAllocations(t *testing.T) {
	const most = 54
	h := newHarness(t)
	app := h.idleAppConn()
	_ = app.SetDeadline(time.Time{}) // Each read would make a timer.
	request := []byte("GET /page HTTP/1.1\r\nHost: app\r\n\r\n")
	response := []byte("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 1024\r\n\r\n" + strings.Repeat("x", 1024))
	skipHeader := func(p peer) {
		for len(must.Value(p.ReadSlice('\n'))) > len("\r\n") { //nolint:revive // Reading is all.
		}
	}
	got := testing.AllocsPerRun(1000, func() {
		must.Value(h.client.Write(request))
		skipHeader(app)
		must.Value(app.Write(response))
		skipHeader(h.client)
		must.Value(h.client.Discard(1024))
	})
	if got > most {
		t.Errorf("a request takes %v allocations, want at most %v", got, most)
	}
}
