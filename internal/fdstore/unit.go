package fdstore

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"
)

// A unitSocket belongs to a socket unit, so it stays open whatever this process does, and must
// never be shut down. Store.mu guards it.
type unitSocket struct {
	file    *os.File
	address netip.AddrPort
	inUse   bool
	// refuser resets connections while the socket is not in use, and refused is closed when it has ended.
	refuser net.Listener
	refused chan struct{}
}

func (s *Store) addUnitSocket(file *os.File) error {
	var address netip.AddrPort
	if l, err := net.FileListener(file); err == nil {
		address = addressOf(l)
		l.Close()
	}
	if !address.IsValid() || !isListening(file) {
		return fmt.Errorf("systemd's socket %s is not a listening TCP socket; give its unit only ListenStream with a port, and Accept=no", file.Name())
	}
	for _, other := range s.units {
		if sameAddress(other.address, address) {
			return fmt.Errorf("systemd has passed sockets for both %s and %s; replace them with ListenStream=%d", other.address, address, address.Port())
		}
	}
	s.units = append(s.units, &unitSocket{file: file, address: address})
	return nil
}

// unitSocketFor returns nil if no socket unit has the address or is in its way.
func (s *Store) unitSocketFor(address netip.AddrPort) (*unitSocket, error) {
	for _, unit := range s.units {
		switch {
		case !overlap(unit.address, address):
		case !sameAddress(unit.address, address):
			return nil, fmt.Errorf("systemd's socket %s listens on %s, but %s is wanted; make its ListenStream match --bind", unit.file.Name(), unit.address, address)
		case unit.inUse:
			return nil, fmt.Errorf("systemd's socket on %s is already in use", unit.address)
		default:
			return unit, nil
		}
	}
	return nil, nil
}

func (s *Store) useUnitSocket(unit *unitSocket) (*Listener, error) {
	l, err := net.FileListener(unit.file)
	if err != nil {
		return nil, err
	}
	unit.stopRefusing()
	unit.inUse = true
	return &Listener{Listener: l, withdraw: func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		unit.inUse = false
		s.refuse(unit)
	}}, nil
}

// refuse resets a socket's connections, which would otherwise wait for ever.
func (s *Store) refuse(unit *unitSocket) {
	l, err := net.FileListener(unit.file)
	if err != nil {
		s.log.Warn("cannot refuse the connections to an unused socket", "address", unit.address, "reason", err)
		return
	}
	done := make(chan struct{})
	unit.refuser, unit.refused = l, done
	go func() {
		defer close(done)
		for {
			switch conn, err := l.Accept(); {
			case err == nil:
				_ = conn.(*net.TCPConn).SetLinger(0) // It fails only if the connection is gone.
				conn.Close()
			case errors.Is(err, net.ErrClosed):
				return
			default:
				time.Sleep(100 * time.Millisecond) // Descriptors are short.
			}
		}
	}()
}

func (u *unitSocket) stopRefusing() {
	if u.refuser != nil {
		u.refuser.Close()
		<-u.refused
		u.refuser = nil
	}
}
