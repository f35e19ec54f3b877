//go:build linux

package ebpf

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/test/must"
)

const (
	packetRepeats = 500_000
	// packetTurns is how many Services are tried in a round. Their endpoints lie at different depths of the hash table.
	packetTurns = 9
)

// A packetKind is one way in which a packet can relate to a Service.
type packetKind struct {
	label string
	limit float64
	// ends returns the packet's addresses, and the endpoint that it must mark as used, if any.
	ends func(harness.Service) (from, to, marks netip.AddrPort)
}

var (
	outsider = netip.MustParseAddrPort("192.0.2.1:40000")

	packetKinds = []packetKind{
		{"unwatched port", 60, func(s harness.Service) (from, to, marks netip.AddrPort) {
			return outsider, netip.AddrPortFrom(s.Pod(0).Addr(), 5432), marks
		}},
		{"unwatched address on a watched port", 60, func(s harness.Service) (from, to, marks netip.AddrPort) {
			return outsider, netip.AddrPortFrom(harness.AddressAfter("10.128.0.1", int(s)), harness.PodPort), marks
		}},
		{"watched, to a ClusterIP", 100, func(s harness.Service) (from, to, marks netip.AddrPort) { return outsider, s.Frontend(), s.Frontend() }},
		{"watched, from a pod", 100, func(s harness.Service) (from, to, marks netip.AddrPort) { return s.Pod(0), outsider, s.Pod(0) }},
	}
)

func measurePackets(b *harness.Bench, datapath *bpf.Datapath, endpoints []bpf.Endpoint) {
	b.Paragraph("The kernel runs each program %d times on one IPv4 TCP packet with data (`BPF_PROG_TEST_RUN`), so caches are warm. "+
		"The map has the ClusterIPs and pods of %d Services, %d endpoints in all. A round is the median of %d Services, each in turn with an empty program.",
		packetRepeats, b.Services, len(endpoints), packetTurns)
	var table report.Table
	b.Trial(func(t *harness.Trial) {
		for _, hook := range []bpf.Hook{bpf.XDP, bpf.TCX} {
			timer, out := packetTimer{t, datapath, endpoints, hook, must.Get(emptyProgram(hook))(t)}, table.Column(string(hook))
			t.CleanupErr(timer.empty.Close)
			for _, kind := range packetKinds {
				cost := report.Cost(kind.label+": more than an empty program", "ns")
				for range b.Rounds {
					var samples []float64
					for range packetTurns {
						samples = append(samples, float64(timer.addedTime(kind, rand.N(harness.Service(b.Services))))) //nolint:gosec // The choice is no secret.
					}
					out.Add(cost, report.Median(samples))
				}
				out.Limit(cost, kind.limit)
			}
		}
	})
	b.Print(&table)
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
	t         *harness.Trial
	datapath  *bpf.Datapath
	endpoints []bpf.Endpoint
	hook      bpf.Hook
	empty     *ebpf.Program
}

// addedTime fails unless the packet passed, and marked the right endpoint and no other.
func (p packetTimer) addedTime(kind packetKind, s harness.Service) time.Duration {
	from, to, marks := kind.ends(s)
	frame := dataFrame(from, to)
	before := make([]time.Duration, len(p.endpoints))
	for i, endpoint := range p.endpoints {
		before[i] = p.datapath.LastUse(endpoint)
	}
	// A mark within the same tick as the last would not show.
	for last := slices.Max(before); bpf.Now() <= last; {
		time.Sleep(time.Millisecond)
	}

	pass, base, err := p.empty.Benchmark(frame, packetRepeats, nil)
	must.Do(p.t, err)
	verdict, took, err := p.datapath.Program(p.hook).Benchmark(frame, packetRepeats, nil)
	must.Do(p.t, err)
	if verdict != pass {
		p.t.Fatalf("%s, %s: the verdict is %d, want %d", p.hook, kind.label, int32(verdict), int32(pass))
	}
	for i, endpoint := range p.endpoints {
		if got, want := p.datapath.LastUse(endpoint) != before[i], endpoint.AddrPort() == marks; got != want {
			p.t.Fatalf("%s: a packet from %s to %s marked %s: %t, want %t", p.hook, from, to, endpoint, got, want)
		}
	}
	return took - base
}

// dataFrame has a payload, because the programs look nothing up for a bare
// acknowledgement. They read no checksums.
func dataFrame(from, to netip.AddrPort) []byte {
	const ethernetSize, headerSize, pushAndAck = 14, 20, 0x18
	frame := make([]byte, ethernetSize+2*headerSize+load.PageSize)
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
