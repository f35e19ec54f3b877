package dial

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/warren-rde/warren/internal/descriptors"
)

const (
	routeInterval = 400 * time.Millisecond
	// After a pause of minSleep, the other end may have given a connection up.
	minSleep = 5 * time.Second
)

var (
	errMoved = errors.New("this machine's network has changed")
	errSlept = errors.New("this machine has been asleep")
)

// WatchRoute returns an error as soon as a connection to remote has probably stopped working without
// a word: this machine has slept, or would reach remote from another address or not at all. It returns nil
// once either channel is closed. Only TCP depends on the address, because QUIC follows a change by itself.
func WatchRoute(remote net.Addr, stop, ended <-chan struct{}) error {
	var source netip.Addr
	tcp, isTCP := remote.(*net.TCPAddr)
	if isTCP {
		source, _ = sourceFor(tcp) // Without one, only sleep is noticed.
	}
	// Only the wall clock runs during sleep.
	for last, tick := time.Now().Round(0), time.Tick(routeInterval); ; last = time.Now().Round(0) {
		select {
		case <-tick:
		case <-stop:
			return nil
		case <-ended:
			return nil
		}
		if time.Since(last) > minSleep {
			return errSlept
		}
		if source.IsValid() && !source.IsLoopback() {
			if now, err := sourceFor(tcp); now != source && !descriptors.Exhausted(err) {
				return errMoved
			}
		}
	}
}

// sourceFor asks the kernel from which address it would send to remote. That sends nothing.
func sourceFor(remote *net.TCPAddr) (netip.Addr, error) {
	conn, err := net.DialUDP("udp", nil, &net.UDPAddr{IP: remote.IP, Port: remote.Port, Zone: remote.Zone})
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr(), nil
}
