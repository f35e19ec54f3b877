package tunnel

import (
	"errors"
	"net"
	"testing"
	"time"

	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/test/must"
)

func TestAbortUnblocksAWriteToADeadLink(t *testing.T) {
	near, far := tcpPair()
	defer far.Close()
	session := NewMeshSession(socket.Wrap(near), Opener)
	defer session.Close()
	stream, out := must.Get(session.Open(t.Context(), "service"))(t), session.transport.(*yamuxTransport).out
	out.reserve(maxQuantum+smallSlack, new(bool)) // This takes all the room, as a batch does that cannot be sent.

	result := make(chan error, 1)
	go func() {
		_, err := stream.Write([]byte("data"))
		result <- err
	}()
	must.Await(t, "the write to wait", func() bool {
		out.mu.Lock()
		defer out.mu.Unlock()
		return len(out.waiters) == 1
	})
	stream.Abort(UpstreamLost)
	select {
	case err := <-result:
		if !errors.Is(err, net.ErrClosed) || session.Err() != nil {
			t.Errorf("the write ended with %v, and the session with %v", err, session.Err())
		}
	case <-time.After(testTimeout):
		t.Error("the write is still waiting")
	}
}
