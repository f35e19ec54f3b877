package fdstore

import (
	"net"
	"sync/atomic"
)

// A Listener is a TCP port that systemd may also hold. Close leaves it open for the next process.
type Listener struct {
	net.Listener
	withdraw  func()
	withdrawn atomic.Bool
}

// Accept returns net.ErrClosed after Close or Withdraw.
func (l *Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil && l.withdrawn.Load() {
		return nil, net.ErrClosed
	}
	return conn, err
}

// Withdraw closes a port that is no longer wanted, for the next process too. Its address can be
// opened again at once.
func (l *Listener) Withdraw() {
	if !l.withdrawn.Swap(true) {
		l.withdraw()
		l.Close()
	}
}
