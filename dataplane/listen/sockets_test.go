package listen

import (
	"io"
	"net"
	"testing"

	"github.com/warren-rde/warren/internal/socket"
)

func TestSocketsShedTheLongestIdle(t *testing.T) {
	sockets := NewSockets(nil, 3)
	add := func(wantAdded, wantShed bool) (*socket.Conn, net.Conn) {
		t.Helper()
		near, far := net.Pipe()
		conn := socket.Wrap(near)
		if added, shed := sockets.add(conn); added != wantAdded || shed != wantShed {
			t.Fatalf("added is %t and shed %t", added, shed)
		}
		return conn, far
	}
	busy, _ := add(true, false)
	reused, _ := add(true, false)
	_, oldest := add(true, false)
	sockets.SetBusy(busy, true)
	sockets.SetBusy(reused, true)
	sockets.SetBusy(reused, false)

	newest, _ := add(true, true)
	if _, err := oldest.Read(nil); err != io.EOF { //nolint:errorlint // It is never wrapped.
		t.Errorf("reading from the oldest idle connection gives %v", err)
	}
	sockets.SetBusy(reused, true)
	sockets.SetBusy(newest, true)
	add(false, false)
	if sockets.addListener() {
		t.Error("there was room for a listener")
	}
	busy.Close()
	add(true, false)
}
