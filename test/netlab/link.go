//go:build linux

package netlab

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// maxInFlight bounds the frames in one direction of a link. It is a second of
// full frames at 400 Mbit/s.
const maxInFlight = 1 << 15

// A Link describes each direction of the link to a distant host.
type Link struct {
	// Rate is in bits a second, Ethernet headers included.
	Rate int
	// Delay is half of the round trip.
	Delay time.Duration
	// Queue is the longest that a frame waits for its turn. One that would wait
	// longer is dropped.
	Queue time.Duration
}

// AddDistantHost adds a host behind a link, which this process carries between
// two TAP devices, because not every kernel has netem.
func (l *Lab) AddDistantHost(link Link) (*Host, error) {
	h, err := l.newHost()
	if err != nil {
		return nil, err
	}
	h.taps = new(tapPair)
	if h.taps.near, err = openTAP(h.port); err != nil {
		return nil, err
	}
	err = h.Do(func() error {
		h.taps.far, err = openTAP("eth0")
		return err
	})
	if err != nil {
		return nil, err
	}
	// Only the link may drop frames, also while this process waits for a core.
	const longQueue = " txqueuelen 20000"
	if err := RunIP(nil, "link set "+h.port+longQueue); err != nil {
		return nil, err
	}
	if err := RunIP(h.Prefix, "link set eth0"+longQueue); err != nil {
		return nil, err
	}
	h.taps.carry(link, h.taps.near, h.taps.far)
	h.taps.carry(link, h.taps.far, h.taps.near)
	return h, h.attachToBridge()
}

func openTAP(name string) (*os.File, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("opening /dev/net/tun: %w", err)
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("making a TAP device: %w", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// A tapPair carries frames between the bridge and a distant host.
type tapPair struct {
	near, far *os.File
	workers   sync.WaitGroup
}

type frame struct {
	data    []byte
	arrival time.Time
}

func (l *tapPair) carry(link Link, from, to *os.File) {
	frames := make(chan frame, maxInFlight)
	l.workers.Go(func() {
		defer close(frames)
		wire := bottleneck{Link: link}
		buffer := make([]byte, 2048)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			if arrival, ok := wire.admit(time.Now(), n); ok {
				frames <- frame{slices.Clone(buffer[:n]), arrival}
			}
		}
	})
	l.workers.Go(func() {
		for f := range frames {
			time.Sleep(time.Until(f.arrival))
			_, _ = to.Write(f.data) // A device that is down loses frames.
		}
	})
}

func (l *tapPair) close() {
	l.near.Close()
	l.far.Close()
	l.workers.Wait()
}

// A bottleneck is a wire with a drop-tail queue before it. It works out each
// frame's time in advance, so that a late wake-up does not lower the rate.
type bottleneck struct {
	Link
	busyUntil time.Time
}

func (b *bottleneck) admit(now time.Time, size int) (arrival time.Time, ok bool) {
	wait := max(b.busyUntil.Sub(now), 0)
	if wait > b.Queue {
		return time.Time{}, false
	}
	b.busyUntil = now.Add(wait + time.Duration(8*size)*time.Second/time.Duration(b.Rate))
	return b.busyUntil.Add(b.Delay), true
}
