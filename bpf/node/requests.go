//go:build linux

package node

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/bpf"
)

// DefaultMaxResponseWait is the default for Config.MaxResponseWait.
const DefaultMaxResponseWait = time.Hour

// openStates are conntrack's ESTABLISHED, and FIN_WAIT and CLOSE_WAIT, which follow a half-close.
var openStates = []uint8{3, 4, 5}

// countRequests counts a client that waits for a reply as use of its Service.
func (d *Daemon) countRequests() {
	d.requestsProblem = d.datapath.CountRequests(func(r bpf.Request) bool {
		return bpf.Now()-r.Sent < d.config.MaxResponseWait && d.isOpen(r)
	})
}

// isOpen asks conntrack, because no hook sees a reset with the addresses that the client dialled.
func (d *Daemon) isOpen(r bpf.Request) bool {
	flow, err := d.prober.flow(r.Client.AddrPort(), r.Server)
	if errors.Is(err, unix.ENOENT) {
		return r.Role == bpf.Backend // Only NAT is sure to be tracked.
	}
	return err != nil || flow.ProtoInfo.TCP == nil || slices.Contains(openStates, flow.ProtoInfo.TCP.State)
}
