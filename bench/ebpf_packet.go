//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/bpf"
)

const (
	packetRepeats = 500_000
	// packetTurns is how many Services are tried in a round. Their places lie at different depths of the hash table.
	packetTurns = 9
)

// A packetKind is one way in which a packet can relate to a Service.
type packetKind struct {
	label string
	limit float64
	// ends returns the packet's addresses, and the place that it must mark as used, if any.
	ends func(service) (from, to, marks netip.AddrPort)
}

var (
	stranger = netip.MustParseAddrPort("192.0.2.1:40000")

	packetKinds = []packetKind{
		{"unwatched port", 60, func(s service) (from, to, marks netip.AddrPort) {
			return stranger, netip.AddrPortFrom(s.pod(0).Addr(), 5432), marks
		}},
		{"unwatched address on a watched port", 60, func(s service) (from, to, marks netip.AddrPort) {
			return stranger, netip.AddrPortFrom(addressAfter("10.128.0.1", int(s)), podPort), marks
		}},
		{"watched, to a ClusterIP", 100, func(s service) (from, to, marks netip.AddrPort) { return stranger, s.frontend(), s.frontend() }},
		{"watched, from a pod", 100, func(s service) (from, to, marks netip.AddrPort) { return s.pod(0), stranger, s.pod(0) }},
	}
)

func (k packetKind) metric() metric {
	return metric{label: k.label + ": more than an empty program", unit: "ns", lowerIsBetter: true}
}

func (b *bench) measurePackets(datapath *bpf.Datapath, places []bpf.Place) error {
	b.printf("\nThe kernel runs each program %s times on one IPv4 TCP packet with data (`BPF_PROG_TEST_RUN`), so caches are warm. "+
		"The map has the ClusterIPs and pods of %s Services, %s places in all. A round is the median of %d Services, each in turn with an empty program.\n",
		number(packetRepeats), number(float64(b.services)), number(float64(len(places))), packetTurns)
	var res results
	var targets []target
	for _, hook := range []bpf.Hook{bpf.XDP, bpf.TCX} {
		empty, err := emptyProgram(hook)
		if err != nil {
			return err
		}
		defer empty.Close()
		timer := packetTimer{datapath, places, datapath.Program(hook), empty}
		for _, kind := range packetKinds {
			for range b.rounds {
				var samples []float64
				for range packetTurns {
					added, err := timer.added(kind, rand.N(service(b.services))) //nolint:gosec // The choice is no secret.
					if err != nil {
						return fmt.Errorf("%s, %s: %w", hook, kind.label, err)
					}
					samples = append(samples, float64(added.Nanoseconds()))
				}
				res.add(kind.metric(), string(hook), tally{}, median(samples))
			}
			targets = append(targets, limitOn(&res, kind.metric(), string(hook), kind.limit))
		}
	}
	b.figures(&res)
	b.targets(targets)
	return nil
}

// emptyProgram lets every packet pass.
func emptyProgram(hook bpf.Hook) (*ebpf.Program, error) {
	const xdpPass, tcxNext = 2, -1
	kind, verdict := ebpf.XDP, int32(xdpPass)
	if hook == bpf.TCX {
		kind, verdict = ebpf.SchedCLS, tcxNext
	}
	return ebpf.NewProgram(&ebpf.ProgramSpec{Type: kind, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, verdict), asm.Return()}})
}

type packetTimer struct {
	datapath       *bpf.Datapath
	places         []bpf.Place
	program, empty *ebpf.Program
}

// added fails unless the packet passed, and marked the right place and no other.
func (t packetTimer) added(kind packetKind, s service) (time.Duration, error) {
	from, to, marks := kind.ends(s)
	frame := dataFrame(from, to)
	before := make([]time.Duration, len(t.places))
	for i, place := range t.places {
		before[i] = t.datapath.LastUse(place)
	}
	// A mark within the same tick as the last would not show.
	for last := slices.Max(before); bpf.Now() <= last; {
		time.Sleep(time.Millisecond)
	}

	pass, base, err := t.empty.Benchmark(frame, packetRepeats, nil)
	if err != nil {
		return 0, err
	}
	verdict, took, err := t.program.Benchmark(frame, packetRepeats, nil)
	if err != nil {
		return 0, err
	} else if verdict != pass {
		return 0, fmt.Errorf("the verdict is %d, want %d", int32(verdict), int32(pass))
	}
	for i, place := range t.places {
		if got, want := t.datapath.LastUse(place) != before[i], place.AddrPort() == marks; got != want {
			return 0, fmt.Errorf("a packet from %s to %s marked %s: %t, want %t", from, to, place, got, want)
		}
	}
	return took - base, nil
}

// dataFrame has a payload, because the programs look nothing up for a bare
// acknowledgement. They read no checksums.
func dataFrame(from, to netip.AddrPort) []byte {
	const ethernetSize, headerSize, pushAndAck = 14, 20, 0x18
	frame := make([]byte, ethernetSize+2*headerSize+pageSize)
	ip, tcp := frame[ethernetSize:], frame[ethernetSize+headerSize:]
	binary.BigEndian.PutUint16(frame[12:], unix.ETH_P_IP)
	ip[0], ip[8], ip[9] = 4<<4|headerSize/4, 64, unix.IPPROTO_TCP
	binary.BigEndian.PutUint16(ip[2:], uint16(len(ip)))
	copy(ip[12:], from.Addr().AsSlice())
	copy(ip[16:], to.Addr().AsSlice())
	binary.BigEndian.PutUint16(tcp, from.Port())
	binary.BigEndian.PutUint16(tcp[2:], to.Port())
	tcp[12], tcp[13] = headerSize/4<<4, pushAndAck
	return frame
}
