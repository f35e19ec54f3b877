package rig

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"time"
)

// Ports come from below the usual ephemeral ranges, so that no outgoing
// connection takes one while a server is starting or restarting. They are
// handed out in blocks. The lock on a block is a listener on a port of its
// own, which excludes other processes too and ends with this one.
const (
	firstLock = 20000
	firstPort = 21000
	blockSize = 16
	blocks    = (32768 - firstPort) / blockSize
)

// Ports reserves n consecutive ports, for TCP and UDP, until the rig is closed.
// It returns the first.
func (r *Rig) Ports(n int) (int, error) {
	need := (n + blockSize - 1) / blockSize
	for range blocks - need {
		block := rand.N(blocks - need) //nolint:gosec // It only spreads rigs out.
		if r.reserve(block, need) {
			return firstPort + block*blockSize, nil
		}
	}
	return 0, fmt.Errorf("no %d consecutive ports are free", n)
}

func (r *Rig) reserve(first, n int) bool {
	var locks []net.Listener
	unlock := func() {
		for _, lock := range locks {
			lock.Close()
		}
	}
	for block := first; block < first+n; block++ {
		lock, err := net.Listen("tcp", Loopback(firstLock+block))
		if err == nil {
			locks = append(locks, lock)
		}
		if err != nil || !unused(block) {
			unlock()
			return false
		}
	}
	r.Cleanup(unlock)
	return true
}

// unused reports whether no unrelated program listens in a block.
func unused(block int) bool {
	for i := range blockSize {
		l, err := net.Listen("tcp", Loopback(firstPort+block*blockSize+i))
		if err != nil {
			return false
		}
		l.Close()
	}
	return true
}

// Listen listens on a port from Ports. It retries briefly, because a child that
// was being forked while the port was probed holds a copy of that socket.
func Listen(addr string) (l net.Listener, err error) {
	err = Poll(time.Second, func() error {
		l, err = net.Listen("tcp", addr)
		return err
	})
	return l, err
}

// Serve handles each connection in a goroutine, and then closes it. It returns
// the listener's error once all connections have ended.
func Serve(l net.Listener, handle func(net.Conn)) error {
	var conns sync.WaitGroup
	defer conns.Wait()
	for {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		conns.Go(func() {
			defer conn.Close()
			handle(conn)
		})
	}
}

// Loopback returns the address of a port on 127.0.0.1.
func Loopback(port int) string { return hostPort("127.0.0.1", port) }

func hostPort(ip string, port int) string { return net.JoinHostPort(ip, strconv.Itoa(port)) }
