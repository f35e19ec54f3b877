//go:build linux

// Package bpf loads the programs in c/, which watch packets for the use of
// endpoints and hold the first packets to those that are asleep. It knows nothing of
// Services or etcd; package node does.
//
// Nothing is pinned. When the process ends, however it does, the kernel detaches
// every program and packets pass as if they had never been there.
package bpf

//go:generate go tool -modfile=../tools/go.mod bpf2go -cc clang-14 -strip llvm-strip-14 -tags linux -go-package bpf -no-global-types hooks c/hooks.c -- @c/compile_flags.txt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

// These mirror c/maps.h.
const (
	// maxEndpoints is how many endpoints can be watched.
	maxEndpoints = 65536
	maxProbers   = 8
	commandSize  = 16
)

// A Datapath is the programs and their maps. Watch, Unwatch, LastUse and CountRequests are for one
// goroutine at a time. Any goroutine may call the other methods.
type Datapath struct {
	// outputErr is why the host's own connections cannot be held, or nil if they can.
	outputErr error

	programs   *ebpf.Collection
	maps       hooksMaps
	activity   *ebpf.Memory
	state      *ebpf.Memory
	wakeEvents *ringbuf.Reader
	raw        rawSockets

	// These record what has been put in the maps.
	watches   map[Endpoint]watch
	ignored   map[uint32][]netip.Prefix // by slot, for the slots that ignore any clients
	portUsers map[uint16]int            // how many endpoints have each port
	freeSlots []uint32
}

// Load puts the programs in the kernel, attached to nothing. Connections that are made by a
// process whose name is in probers do not count as use.
func Load(probers []string) (_ *Datapath, err error) {
	if err := checkSupport(); err != nil {
		return nil, err
	}
	d := &Datapath{watches: map[Endpoint]watch{}, ignored: map[uint32][]netip.Prefix{}, portUsers: map[uint16]int{}}
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	if err := d.loadPrograms(); err != nil {
		return nil, err
	}
	if err := d.setProbers(probers); err != nil {
		return nil, err
	}
	if d.activity, err = d.maps.Activity.Memory(); err != nil {
		return nil, fmt.Errorf("mapping the activity: %w", err)
	}
	if d.state, err = d.maps.State.Memory(); err != nil {
		return nil, fmt.Errorf("mapping the state: %w", err)
	}
	if d.wakeEvents, err = ringbuf.NewReader(d.maps.WakeEvents); err != nil {
		return nil, fmt.Errorf("opening the ring of held packets: %w", err)
	}
	if d.raw, err = openRawSockets(); err != nil {
		return nil, err
	}
	writeWord(d.state, hostOffset, d.raw.namespaceCookie())
	return d, nil
}

// loadPrograms leaves out the netfilter program if the kernel refuses it.
func (d *Datapath) loadPrograms() error {
	spec, err := loadHooks()
	if err != nil {
		return err
	}
	if d.programs, err = ebpf.NewCollection(spec.Copy()); err != nil {
		d.outputErr = fmt.Errorf("it takes Linux 6.4 with CONFIG_NETFILTER_BPF_LINK and BTF: %w", err)
		delete(spec.Programs, "warren_output")
		if d.programs, err = ebpf.NewCollection(spec); err != nil {
			return fmt.Errorf("loading the eBPF programs: %w", err)
		}
	}
	return d.programs.Assign(&d.maps)
}

func (d *Datapath) setProbers(names []string) error {
	if len(names) > maxProbers {
		return fmt.Errorf("at most %d programs can be named as probers", maxProbers)
	}
	for _, name := range names {
		var command [commandSize]byte
		copy(command[:commandSize-1], name) // The kernel cuts names to that length too.
		if err := d.maps.Probers.Put(command, uint8(1)); err != nil {
			return fmt.Errorf("naming %q as a prober: %w", name, err)
		}
	}
	return nil
}

// Close frees the programs and maps. To detach the programs, close what the Attach methods
// returned.
func (d *Datapath) Close() {
	if d.wakeEvents != nil {
		d.wakeEvents.Close()
	}
	if d.programs != nil {
		d.programs.Close()
	}
	d.maps.Close()
	d.raw.close()
}

// Now reads the programs' clock, which counts from the machine's start.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC_COARSE, &now) // Only an unknown clock fails.
	return time.Duration(now.Nano())
}

// The offsets in struct state.
const (
	leaseOffset = 0
	lostOffset  = 8
	hostOffset  = 16
)

// HoldFor lets the programs hold packets until lease has passed. The caller renews the lease
// regularly, so that a process which hangs blocks no client for long.
func (d *Datapath) HoldFor(lease time.Duration) {
	writeWord(d.state, leaseOffset, uint64(Now()+lease))
}

// Lost counts the wake events that were dropped because the ring buffer was full.
func (d *Datapath) Lost() uint64 { return readWord(d.state, lostOffset) }

func readWord(memory *ebpf.Memory, offset int64) uint64 {
	var word [8]byte
	if _, err := memory.ReadAt(word[:], offset); err != nil && !errors.Is(err, io.EOF) {
		panic(err) // Only an offset outside the map causes it.
	}
	return binary.NativeEndian.Uint64(word[:])
}

func writeWord(memory *ebpf.Memory, offset int64, word uint64) {
	_, _ = memory.WriteAt(binary.NativeEndian.AppendUint64(nil, word), offset) // Only an offset outside the map fails.
}
