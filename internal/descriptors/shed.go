package descriptors

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

// ShedOldest returns an http.Server's ConnState function, which closes the oldest connection
// when there are more than limit. A connection stops counting when it reaches one of the exempt states.
func ShedOldest(limit int, exempt ...http.ConnState) func(net.Conn, http.ConnState) {
	var mu sync.Mutex
	var counted []net.Conn
	return func(conn net.Conn, state http.ConnState) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case state == http.StateNew:
			counted = append(counted, conn)
			if len(counted) > limit {
				go counted[0].Close() // With TLS, closing can wait for the peer.
				counted = slices.Delete(counted, 0, 1)
			}
		case state == http.StateClosed || slices.Contains(exempt, state):
			counted = slices.DeleteFunc(counted, func(other net.Conn) bool { return other == conn })
		}
	}
}
