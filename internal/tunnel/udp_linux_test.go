package tunnel

import (
	"bytes"
	"net"
	"slices"
	"testing"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/test/must"
)

func TestCoalescedPacketsComeApartAsTheyWereSent(t *testing.T) {
	udp := must.Value(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer udp.Close()
	_ = udp.SetDeadline(time.Now().Add(testTimeout))
	receiver, ok := newPacketConn(udp).(*coalescedUDP)
	if !ok {
		t.Skip("this kernel has no UDP_GRO")
	}
	sender := must.Value(net.DialUDP("udp", nil, udp.LocalAddr().(*net.UDPAddr)))
	defer sender.Close()

	const size = 1200
	_ = must.Value(sender.SyscallConn()).Control(func(fd uintptr) { must.Value(0, unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_SEGMENT, size)) })
	run, lone := randomBytes(10*size+7), randomBytes(30)
	for _, datagram := range [][]byte{run, {}, lone} {
		must.Value(sender.Write(datagram))
	}
	want := append(slices.Collect(slices.Chunk(run, size)), lone)

	var got [][]byte
	for len(got) < len(want) {
		batch := make([]ipv4.Message, 4)
		for i := range batch {
			batch[i].Buffers, batch[i].OOB = [][]byte{make([]byte, 1452)}, make([]byte, 128)
		}
		for _, m := range batch[:must.Value(receiver.ReadBatch(batch, 0))] {
			got = append(got, m.Buffers[0][:m.N])
			if m.Addr.String() != sender.LocalAddr().String() {
				t.Errorf("a packet is from %v", m.Addr)
			}
		}
	}
	if !slices.EqualFunc(got, want, bytes.Equal) {
		t.Errorf("%d packets differ from the %d that were sent", len(got), len(want))
	}
}
