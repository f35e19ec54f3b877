package ports

import (
	"context"
	"time"

	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/tunnel"
)

// sshTimeout is how long a stream waits for the SSH server. Gateways hold connections only after a
// wake, and the server may also be starting for the first time, or restarting.
const sshTimeout = 15 * time.Second

// SetSSHUp says whether Warren's SSH server takes connections.
func (t *Table) SetSSHUp(up bool) {
	if t.sshUp.Swap(up) != up {
		t.Recheck()
	}
}

func (t *Table) serveSSH(stream tunnel.Conn) {
	switch {
	case t.config.ServeSSH != nil:
		t.Served.Add(1)
		t.Open.Add(1)
		defer t.Open.Add(-1)
		t.config.ServeSSH(stream)
	case t.config.DialSSH != nil:
		ctx, cancel := context.WithTimeout(context.Background(), sshTimeout)
		defer cancel()
		stream.OnAbort(cancel)
		switch conn, err := t.config.DialSSH(ctx); {
		case descriptors.Exhausted(err):
			t.refuse(stream, t.outOfDescriptors())
		case err != nil:
			t.refuse(stream, tunnel.SSHDown)
		default:
			t.splice(stream, conn)
		}
	default:
		t.refuse(stream, tunnel.SSHOff)
	}
}
