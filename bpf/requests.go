//go:build linux

package bpf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"
)

// A Connection is a TCP connection as a hook has seen it.
type Connection struct{ Server, Client Place }

// A Request is a connection whose last data went to a place, so that its client may be waiting.
type Request struct {
	Connection
	// Role is the place's.
	Role Role
	// Sent is the time of that data, by Now.
	Sent time.Duration
}

type requestValue struct {
	Sent uint64
	_    [8]byte
}

// CountRequests records a use, now, of each place that has a Request which waiting accepts. It
// forgets the others that it asks about, and asks no more about a place once one is accepted.
func (d *Datapath) CountRequests(waiting func(Request) bool) error {
	const batch = 256
	keys, values, used := make([]Connection, batch), make([]requestValue, batch), map[Place]bool{}
	for cursor := new(ebpf.MapBatchCursor); ; {
		n, err := d.maps.Requests.BatchLookup(cursor, keys, values, nil)
		for i, key := range keys[:n] {
			switch w, known := d.watches[key.Server]; {
			case used[key.Server]:
			case known && w.Role != Holding && waiting(Request{key, w.Role, time.Duration(values[i].Sent)}):
				used[key.Server] = true
				_, _ = d.activity.WriteAt(binary.NativeEndian.AppendUint64(nil, uint64(Now())), 8*int64(w.Slot)) // The offset is in range.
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
