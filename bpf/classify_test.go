//go:build e2e && linux

package bpf

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/test/must"
)

// An outcome is what the kernel did with a frame.
type outcome string

const (
	unseen    outcome = "passed unseen"
	counted   outcome = "passed and counted"
	signalled outcome = "passed, counted and sent a wake event"
	held      outcome = "held"
)

// A harness runs one program on crafted frames. It attaches nothing.
type harness struct {
	*Datapath
	hook Hook
	// These addresses are all IPv4 or all IPv6.
	client, awake, asleep, pod, other netip.AddrPort
}

func load(t *testing.T) *Datapath {
	t.Helper()
	d, err := Load(nil)
	if err != nil {
		t.Fatalf("%+v", err)
	}
	t.Cleanup(d.Close)
	d.HoldFor(time.Hour)
	return d
}

func forEachHookAndFamily(t *testing.T, f func(*testing.T, harness)) {
	d := load(t)
	for _, hook := range []Hook{XDP, TCX} {
		for family, format := range map[string]string{"IPv4": "192.0.2.%d:%d", "IPv6": "[2001:db8::%d]:%d"} {
			t.Run(string(hook)+"/"+family, func(t *testing.T) {
				at := func(host, port int) netip.AddrPort { return netip.MustParseAddrPort(fmt.Sprintf(format, host, port)) }
				b := harness{d, hook, at(1, 40000), at(2, 80), at(3, 80), at(4, 8080), at(5, 80)}
				for endpoint, role := range map[netip.AddrPort]Role{b.awake: Frontend, b.asleep: Holding, b.pod: Backend} {
					must.Do(t, errors.Join(d.Watch(TCP(endpoint), role, nil), d.Watch(UDP(endpoint), role, nil)))
				}
				f(t, b)
			})
		}
	}
}

// run fails if the frame was changed, or held other than whole. It returns false
// for a frame that the kernel will not run a program on.
func (b harness) run(t *testing.T, frame []byte) (outcome, bool) {
	t.Helper()
	_, err := b.activity.WriteAt(make([]byte, 8*64), 0)
	must.Do(t, err)
	options := ebpf.RunOptions{Data: frame, DataOut: make([]byte, len(frame)+512)}
	verdict, err := b.Program(b.hook).Run(&options)
	if errors.Is(err, unix.EINVAL) {
		return "", false
	}
	must.Do(t, err)
	if !bytes.Equal(options.DataOut, frame) {
		t.Fatalf("the frame %x became %x", frame, options.DataOut)
	}
	const xdpDrop, xdpPass, tcxDrop, tcxNext = 1, 2, 2, 1<<32 - 1
	dropped := b.hook == XDP && verdict == xdpDrop || b.hook == TCX && verdict == tcxDrop
	if !dropped && verdict != map[Hook]uint32{XDP: xdpPass, TCX: tcxNext}[b.hook] {
		t.Fatalf("the verdict is %d", verdict)
	}

	result := unseen
	for endpoint := range b.watches {
		if b.LastUse(endpoint) != 0 {
			result = counted
		}
	}
	b.wakeEvents.SetDeadline(time.Now())
	event, err := b.NextWakeEvent()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded) && !dropped:
		return result, true
	case err != nil || result != counted:
		t.Fatalf("dropped: %v, %s, and the wake event: %v", dropped, result, err)
	case !dropped && len(event.Packet) == 0:
		return signalled, true
	case !dropped || !bytes.Equal(event.Packet, frame):
		t.Fatalf("dropped: %v; the frame %x was held as %x", dropped, frame, event.Packet)
	}
	if client := event.Client(); !bytes.Contains(frame, client.Addr().AsSlice()) {
		t.Fatalf("the client of %x is said to be %s", frame, client)
	}
	event.parse().finishChecksum(event.Endpoint) // This must not panic on any packet that is held.
	return held, true
}

func (b harness) expect(t *testing.T, what string, c frameSpec, want outcome) {
	t.Helper()
	if got, _ := b.run(t, c.frame()); got != want {
		t.Errorf("%s was %s, want %s", what, got, want)
	}
}

func TestWhatCounts(t *testing.T) {
	forEachHookAndFamily(t, func(t *testing.T, b harness) {
		otherPort := netip.AddrPortFrom(b.awake.Addr(), 81)
		for _, c := range []struct {
			what string
			frameSpec
			want outcome
		}{
			{"a SYN", frameSpec{from: b.client, to: b.awake, flags: syn}, counted},
			{"data", frameSpec{from: b.client, to: b.awake, flags: ack, payload: 100}, counted},
			{"a keystroke", frameSpec{from: b.client, to: b.awake, flags: ack | psh, payload: 1}, counted},
			{"a datagram", frameSpec{from: b.client, to: b.awake, udp: true}, counted},
			{"a SYN straight to a pod", frameSpec{from: b.client, to: b.pod, flags: syn}, counted},
			{"a download from a pod", frameSpec{from: b.pod, to: b.client, flags: ack, payload: 1000}, counted},
			{"a pod's datagram", frameSpec{from: b.pod, to: b.client, udp: true, payload: 10}, counted},

			{"a keep-alive", frameSpec{from: b.client, to: b.awake, flags: ack, tcpOptions: 3}, unseen},
			{"a keep-alive of one byte", frameSpec{from: b.client, to: b.awake, flags: ack, payload: 1}, unseen},
			{"a padded keep-alive", frameSpec{from: b.client, to: b.awake, flags: ack, padding: 6}, unseen},
			{"a pod's keep-alive", frameSpec{from: b.pod, to: b.client, flags: ack}, unseen},
			{"a pod's SYN-ACK", frameSpec{from: b.pod, to: b.client, flags: syn | ack}, unseen},
			{"a FIN", frameSpec{from: b.client, to: b.asleep, flags: ack | fin}, unseen},
			{"a reset with a reason", frameSpec{from: b.client, to: b.asleep, flags: rst, payload: 20}, unseen},
			{"a SYN to another address", frameSpec{from: b.client, to: b.other, flags: syn}, unseen},
			{"a SYN to another port", frameSpec{from: b.client, to: otherPort, flags: syn}, unseen},

			{"a SYN to a sleeping Service", frameSpec{from: b.client, to: b.asleep, flags: syn}, held},
			{"a datagram to a sleeping Service", frameSpec{from: b.client, to: b.asleep, udp: true, payload: 1400}, held},
			{"a huge datagram to a sleeping Service", frameSpec{from: b.client, to: b.asleep, udp: true, payload: 2100}, signalled},
			{"an old connection's data to a sleeping Service", frameSpec{from: b.client, to: b.asleep, flags: ack, payload: 100}, signalled},
		} {
			b.expect(t, c.what, c.frameSpec, c.want)
		}
	})
}

func TestOptionsTagsAndFragments(t *testing.T) {
	forEachHookAndFamily(t, func(t *testing.T, b harness) {
		for what, c := range map[string]frameSpec{
			"a VLAN tag":  {vlans: []uint16{unix.ETH_P_8021Q}},
			"two tags":    {vlans: []uint16{unix.ETH_P_8021AD, unix.ETH_P_8021Q}},
			"IP options":  {ipOptions: 6},
			"TCP options": {tcpOptions: 10},
			"everything":  {vlans: []uint16{unix.ETH_P_8021Q}, ipOptions: 3, tcpOptions: 10, padding: 5},
		} {
			c.from, c.to, c.flags = b.client, b.awake, syn
			b.expect(t, "a SYN with "+what, c, counted)
			c.to = b.asleep
			b.expect(t, "a SYN to a sleeping Service with "+what, c, held)
			c.flags = ack
			b.expect(t, "a keep-alive with "+what, c, unseen)
		}
		c := frameSpec{from: b.client, to: b.asleep, udp: true, payload: 64, moreFragments: true}
		b.expect(t, "a first fragment", c, signalled)
		c.fragmentAt = 9 // Its data looks like a header.
		b.expect(t, "a middle fragment", c, unseen)
		c.moreFragments = false
		b.expect(t, "a last fragment", c, unseen)
		b.expect(t, "a SYN with three tags", frameSpec{from: b.client, to: b.asleep, flags: syn, vlans: []uint16{0x88a8, 0x8100, 0x8100}}, unseen)
	})
}

func TestTruncatedPacketsPass(t *testing.T) {
	forEachHookAndFamily(t, func(t *testing.T, b harness) {
		for _, udp := range []bool{false, true} {
			frame := frameSpec{from: b.client, to: b.asleep, udp: udp, flags: syn, ipOptions: 2, tcpOptions: 4, payload: 8, vlans: []uint16{unix.ETH_P_8021Q}}.frame()
			ran := 0
			for length := 14; length < len(frame); length++ {
				got, ok := b.run(t, frame[:length])
				if ok {
					ran++
				}
				if ok && got != unseen {
					t.Errorf("the first %d bytes of %x were %s", length, frame, got)
				}
			}
			if ran < len(frame)/2 {
				t.Errorf("the kernel ran only %d of the lengths", ran)
			}
		}
	})
}

// However a damaged packet is classified, run checks that it passes or is held unchanged.
func TestDamagedPackets(t *testing.T) {
	forEachHookAndFamily(t, func(t *testing.T, b harness) {
		random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // The same damage each time.
		seen := map[outcome]int{}
		for range 5000 {
			frame := frameSpec{from: b.client, to: b.asleep, udp: random.IntN(2) == 0, flags: syn, ipOptions: random.IntN(3), payload: random.IntN(200)}.frame()
			for range 1 + random.IntN(4) {
				frame[12+random.IntN(min(len(frame)-12, 90))] = byte(random.IntN(256))
			}
			got, _ := b.run(t, frame)
			seen[got]++
		}
		if seen[held] == 0 || seen[unseen] == 0 {
			t.Errorf("the damage was too much or too little: %v", seen)
		}
	})
}

func TestIgnoredClients(t *testing.T) {
	forEachHookAndFamily(t, func(t *testing.T, b harness) {
		ignored := []netip.Prefix{netip.PrefixFrom(b.client.Addr(), b.client.Addr().BitLen()-1)}
		must.Do(t, errors.Join(b.Watch(TCP(b.asleep), Holding, ignored), b.Watch(TCP(b.pod), Backend, ignored)))
		b.expect(t, "an ignored SYN", frameSpec{from: b.client, to: b.asleep, flags: syn}, unseen)
		b.expect(t, "the answer to an ignored client", frameSpec{from: b.pod, to: b.client, flags: ack, payload: 10}, unseen)
		b.expect(t, "its SYN to another Service", frameSpec{from: b.client, to: b.awake, flags: syn}, counted)
		b.expect(t, "another client's SYN", frameSpec{from: b.other, to: b.asleep, flags: syn}, held)

		must.Do(t, b.Watch(TCP(b.asleep), Holding, nil))
		b.expect(t, "its SYN once it is no longer ignored", frameSpec{from: b.client, to: b.asleep, flags: syn}, held)

		// The slot is used again, and has to start afresh.
		must.Do(t, errors.Join(b.Unwatch(TCP(b.pod)), b.Watch(TCP(b.other), Frontend, nil)))
		b.expect(t, "a SYN to a forgotten endpoint", frameSpec{from: b.other, to: b.pod, flags: syn}, unseen)
		b.expect(t, "a SYN to its slot's next endpoint", frameSpec{from: b.client, to: b.other, flags: syn}, counted)
	})
}

func TestNothingIsHeldForAHungDaemon(t *testing.T) {
	forEachHookAndFamily(t, func(t *testing.T, b harness) {
		b.HoldFor(0)
		b.expect(t, "a SYN after the lease", frameSpec{from: b.client, to: b.asleep, flags: syn}, counted)
		b.HoldFor(time.Hour)
		b.expect(t, "a SYN under a new one", frameSpec{from: b.client, to: b.asleep, flags: syn}, held)
	})
}

func TestAFullRingIsCounted(t *testing.T) {
	d, to := load(t), netip.MustParseAddrPort("192.0.2.3:80")
	must.Do(t, d.Watch(TCP(to), Holding, nil))
	const sent = 10000
	_, err := d.Program(TCX).Run(&ebpf.RunOptions{Data: frameSpec{from: to, to: to, flags: syn}.frame(), Repeat: sent})
	must.Do(t, err)
	kept := uint64(0)
	for d.wakeEvents.SetDeadline(time.Now()); err == nil; kept++ {
		_, err = d.NextWakeEvent()
	}
	if lost := d.Lost(); lost == 0 || lost+kept-1 != sent {
		t.Errorf("of %d SYNs, %d were kept and %d counted as lost", sent, kept-1, lost)
	}
}

func TestUnheldPacketsSendFewWakeEvents(t *testing.T) {
	d, to := load(t), netip.MustParseAddrPort("192.0.2.3:80")
	must.Do(t, d.Watch(TCP(to), Holding, nil))
	began := Now()
	_, err := d.Program(TCX).Run(&ebpf.RunOptions{Data: frameSpec{from: to, to: to, flags: ack, payload: 10}.frame(), Repeat: 10000})
	must.Do(t, err)
	most, events := 1+int((Now()-began)/time.Millisecond), -1
	for d.wakeEvents.SetDeadline(time.Now()); err == nil; events++ {
		_, err = d.NextWakeEvent()
	}
	if events < 1 || events > most {
		t.Errorf("there were %d wake events, want 1 to %d", events, most)
	}
}

func TestEndpointsAreLimited(t *testing.T) {
	d := load(t)
	endpoint := func(i int) Endpoint {
		return TCP(netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}), uint16(80+i>>16)))
	}
	for i := range maxEndpoints {
		must.Do(t, d.Watch(endpoint(i), Frontend, nil))
	}
	if err := d.Watch(endpoint(maxEndpoints), Frontend, nil); err == nil {
		t.Error("one endpoint too many was taken")
	}
	must.Do(t, errors.Join(d.Unwatch(endpoint(7)), d.Watch(endpoint(maxEndpoints), Frontend, nil)))
}
