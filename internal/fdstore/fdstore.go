// Package fdstore keeps listening sockets open across restarts under systemd. It puts each
// socket in the service's file descriptor store, and the next process gets them back by socket
// activation, along with those of any socket unit. Meanwhile connections wait in the backlog.
package fdstore

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// storedName starts the name of each socket in the store, which tells it from a socket unit's.
	// It is short, because all names must fit in one environment variable.
	storedName = "stored"
	// notifyTimeout bounds the wait for systemd to take a socket. After a failure, no more are
	// offered for notifyPause, so that a systemd that hangs does not delay every port.
	notifyTimeout = 5 * time.Second
	notifyPause   = time.Minute
)

// A Store opens listeners, and is safe for concurrent use. The zero value opens ordinary ones.
type Store struct {
	log          *slog.Logger
	notifySocket string // empty unless systemd takes messages

	mu          sync.Mutex
	stored      []storedSocket // from the last run, and not asked for yet
	units       []*unitSocket
	pausedUntil time.Time
}

type storedSocket struct {
	name     string
	listener net.Listener
}

// Open takes the sockets that systemd has passed to this process. Child processes get
// neither them nor systemd's variables.
func Open(log *slog.Logger) (*Store, error) {
	notifySocket := os.Getenv("NOTIFY_SOCKET")
	if err := os.Unsetenv("NOTIFY_SOCKET"); err != nil {
		return nil, err
	}
	return newStore(log, notifySocket, inheritedFiles())
}

func newStore(log *slog.Logger, notifySocket string, files []*os.File) (*Store, error) {
	s := &Store{log: log, notifySocket: notifySocket}
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), storedName) {
			if err := s.addUnitSocket(file); err != nil {
				return nil, err
			}
			continue
		}
		// The last run may have shut a socket down so late that systemd still had it.
		if isListening(file) {
			l, err := net.FileListener(file)
			if err != nil {
				return nil, fmt.Errorf("taking a socket back from systemd: %w", err)
			}
			s.stored = append(s.stored, storedSocket{file.Name(), l})
		}
		file.Close()
	}
	return s, nil
}

// Listen returns systemd's socket for a TCP address, or else opens one and stores it.
func (s *Store) Listen(ctx context.Context, address netip.AddrPort) (*Listener, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if unit, err := s.unitSocketFor(address); err != nil {
		return nil, err
	} else if unit != nil {
		return s.useUnitSocket(unit)
	}
	l := s.take(func(old storedSocket) bool { return sameAddress(addressOf(old.listener), address) })
	if l == nil {
		s.discard(func(old storedSocket) bool { return overlap(addressOf(old.listener), address) })
		var config net.ListenConfig
		config.SetMultipathTCP(false) // Multipath TCP supports fewer socket options, and is slower.
		var err error
		if l, err = config.Listen(ctx, "tcp", address.String()); err != nil {
			return nil, err
		}
		s.put(storedName, l)
	}
	return &Listener{Listener: l, withdraw: func() { shutDown(l) }}, nil
}

// ListenUnix returns the stored socket that path leads to, or else calls listen and stores the result.
func (s *Store) ListenUnix(path string, listen func() (net.Listener, error)) (net.Listener, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The path with which a socket was bound may lead elsewhere by now, so its name has the file's identity.
	name := storedName + "-" + fileID(path)
	if l := s.take(func(old storedSocket) bool { return old.name == name }); l != nil {
		return l, nil
	}
	l, err := listen()
	if err == nil {
		s.put(storedName+"-"+fileID(path), l)
	}
	return l, err
}

// Free closes any socket that the last run had on a port, for a caller that opens the port itself.
func (s *Store) Free(port uint16) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.discard(func(old storedSocket) bool { return port != 0 && addressOf(old.listener).Port() == port })
}

// CloseUnused closes the sockets of the last run that have not been asked for. A socket unit's
// cannot be closed, so its connections are reset until it is asked for.
func (s *Store) CloseUnused() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.discard(func(storedSocket) bool { return true })
	for _, unit := range s.units {
		if !unit.inUse && unit.refuser == nil {
			s.log.Warn("a socket unit listens where nothing is served; make its ListenStream match --bind and --http-port, --https-port or a service's port",
				"socket", unit.file.Name(), "address", unit.address)
			s.refuse(unit)
		}
	}
}

// Close closes this process's copies of the sockets that are not in use. systemd keeps its own.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, old := range s.stored {
		old.listener.Close()
	}
	for _, unit := range s.units {
		unit.stopRefusing()
		unit.file.Close()
	}
	s.stored, s.units = nil, nil
}

// take returns the first stored socket that matches, or nil.
func (s *Store) take(matches func(storedSocket) bool) net.Listener {
	i := slices.IndexFunc(s.stored, matches)
	if i < 0 {
		return nil
	}
	l := s.stored[i].listener
	s.stored = slices.Delete(s.stored, i, i+1)
	return l
}

func (s *Store) discard(matches func(storedSocket) bool) {
	for l := s.take(matches); l != nil; l = s.take(matches) {
		shutDown(l)
		l.Close()
	}
}

func (s *Store) put(name string, l net.Listener) {
	if s.notifySocket == "" || time.Now().Before(s.pausedUntil) {
		return
	}
	if err := sendSocket(s.notifySocket, "FDSTORE=1\nFDNAME="+name, l); err != nil {
		s.pausedUntil = time.Now().Add(notifyPause)
		s.log.Warn("cannot give systemd a socket; it and those opened in the next minute will be closed during a restart", "address", l.Addr(), "reason", err)
	}
}

// addressOf returns the zero value unless l is for TCP.
func addressOf(l net.Listener) netip.AddrPort {
	tcp, ok := l.Addr().(*net.TCPAddr)
	if !ok {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}

// sameAddress takes 0.0.0.0 and :: for the same, because Go opens either for both versions of IP.
func sameAddress(a, b netip.AddrPort) bool {
	return a.Port() == b.Port() && (a.Addr().Unmap() == b.Addr().Unmap() || a.Addr().IsUnspecified() && b.Addr().IsUnspecified())
}

// overlap reports whether a socket on one address keeps the other from being opened.
func overlap(a, b netip.AddrPort) bool {
	return sameAddress(a, b) || a.Port() == b.Port() && (a.Addr().IsUnspecified() || b.Addr().IsUnspecified())
}
