//go:build linux

package bpf

import (
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"
)

// A Connection is a TCP connection as a hook has seen it.
type Connection struct{ Server, Client Endpoint }

// A Request is a connection whose last data went to an endpoint, so that its client may be waiting.
type Request struct {
	Connection
	// Role is the role of the server's endpoint.
	Role Role
	// Sent is when that data was sent, on the clock of Now.
	Sent time.Duration
}

type requestValue struct {
	Sent uint64
	_    [8]byte
}

// CountRequests asks waiting whether each Request's client still waits. If so, it records a use of
// the endpoint now, and skips that endpoint's other requests. If not, it forgets the request.
func (d *Datapath) CountRequests(waiting func(Request) bool) error {
	const batch = 256
	keys, values, used := make([]Connection, batch), make([]requestValue, batch), map[Endpoint]bool{}
	for cursor := new(ebpf.MapBatchCursor); ; {
		n, err := d.maps.Requests.BatchLookup(cursor, keys, values, nil)
		for i, key := range keys[:n] {
			switch w, known := d.watches[key.Server]; {
			case used[key.Server]:
			case known && w.Role != Holding && waiting(Request{key, w.Role, time.Duration(values[i].Sent)}):
				used[key.Server] = true
				writeWord(d.activity, 8*int64(w.Slot), uint64(Now()))
			default:
				_ = d.maps.Requests.Delete(key) // The reply may have come meanwhile.
			}
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading the connections that wait for a reply: %w", err)
		}
	}
}
