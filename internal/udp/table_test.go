package udp

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/test/must"
)

// arrive does what Serve does for a datagram from a new address.
func (t *Table) arrive(from string) *Flow {
	f := newFlow(context.Background(), t, flowKey{peer: Peer{Remote: netip.MustParseAddrPort(from)}})
	t.add(f)
	return f
}

func (t *Table) establish(from string) *Flow {
	f := t.arrive(from)
	f.answered.Store(true)
	return t.touch(f.key)
}

func expectOpen(t *testing.T, want bool, flows ...*Flow) {
	t.Helper()
	for _, f := range flows {
		if open := f.ctx.Err() == nil; open != want {
			t.Errorf("the flow from %s is open: %v", f.key.peer.Remote, open)
		}
	}
}

func TestOnlyItsOwnClientReplacesAnEstablishedFlow(t *testing.T) {
	table := NewTable(Limits{Flows: 3, ClientFlows: 2}, new(Counters))
	first, second := table.establish("[2001:db8::1]:1"), table.establish("[2001:db8::2]:1")
	forged := table.arrive("192.0.2.1:1")
	forged.answered.Store(true) // A service answers forged datagrams too.
	other := table.establish("192.0.2.2:1")
	expectOpen(t, false, forged)

	if err := table.arrive("192.0.2.3:1").Run(nil); !errors.Is(err, ErrFull) {
		t.Errorf("a flow beyond the limit ended with %v", err)
	}
	expectOpen(t, true, first, second, other)

	table.touch(first.key)
	third := table.arrive("[2001:db8::3]:1")
	expectOpen(t, false, second)
	expectOpen(t, true, first, third, other)
	for _, f := range []*Flow{first, second, third, other, forged} {
		f.finish()
	}
	if left := len(table.flows) + len(table.clients) + table.tentative.Len(); left != 0 {
		t.Errorf("%d entries are left", left)
	}
}

func TestFlowsExpireWhenTheirClientsAreSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := NewTable(Limits{Flows: 9, ClientFlows: 9}, new(Counters))
		unanswered, answered, talking := table.arrive("192.0.2.1:1"), table.establish("192.0.2.1:2"), table.arrive("192.0.2.1:3")
		pass := func(d time.Duration) {
			for range d / time.Second {
				time.Sleep(time.Second)
				table.touch(talking.key)
			}
		}
		pass(unansweredTimeout - time.Second)
		expectOpen(t, true, unanswered)
		pass(2 * time.Second)
		expectOpen(t, false, unanswered)
		pass(answeredTimeout - unansweredTimeout - 2*time.Second)
		expectOpen(t, true, answered)
		pass(2 * time.Second)
		expectOpen(t, false, answered)
		expectOpen(t, true, talking)
		talking.finish()
	})
}

func TestHeldDatagramsAreBoundedAndFreed(t *testing.T) {
	counters := new(Counters)
	table := NewTable(Limits{Flows: 99, ClientFlows: 99}, counters)
	var flows []*Flow
	for port := range uint16(32) {
		f := table.arrive(netip.AddrPortFrom(netip.IPv6Loopback(), port+1).String())
		for range 8 {
			f.forward(make([]byte, tunnel.MaxDatagram))
		}
		if flows = append(flows, f); f.heldBytes > maxFlowHeld {
			t.Fatalf("a flow holds %d bytes", f.heldBytes)
		}
	}
	if held := counters.heldBytes.Load(); held > maxTableHeld || held < maxTableHeld/2 {
		t.Errorf("the table holds %d bytes", held)
	}
	for _, f := range flows {
		f.finish()
	}
	if held, dropped := counters.heldBytes.Load(), counters.Dropped.Load(); held != 0 || dropped != 32*8 {
		t.Errorf("%d bytes are held, and %d datagrams were dropped", held, dropped)
	}
}

func TestABatchKeepsItsBoundaries(t *testing.T) {
	server := must.Get(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	defer server.Close()
	Enlarge(server)
	client := must.Get(net.DialUDP("udp4", nil, server.LocalAddr().(*net.UDPAddr)))(t)
	defer client.Close()
	var batch [][]byte
	for i, size := range slices.Concat([]int{0, 0, 5, 5, 4, 5, 2000, 2000}, slices.Repeat([]int{8}, 70), slices.Repeat([]int{1400}, 50)) {
		batch = append(batch, bytes.Repeat([]byte{byte(i)}, size))
	}
	must.Get(NewSender(client, Peer{}).Send(batch))(t)
	must.Do(t, server.SetDeadline(time.Now().Add(time.Minute)))
	for i, buffer := 0, make([]byte, bufferSize); i < len(batch); i++ {
		if n := must.Get(server.Read(buffer))(t); !bytes.Equal(buffer[:n], batch[i]) {
			t.Fatalf("datagram %d has changed, and has %d bytes", i, n)
		}
	}
}

func TestAnswersComeFromTheAddressThatWasWrittenTo(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has all of 127/8 on loopback")
	}
	for _, network := range []string{"udp", "udp4"} {
		l := must.Get(Listen(network, netip.AddrPortFrom(netip.IPv4Unspecified(), 0)))(t)
		defer l.Close()
		go l.serve(func(from Peer, datagram []byte) {
			if from.Client().IsLoopback() {
				_, _ = NewSender(l.conn, from).Send([][]byte{datagram, datagram}) // The client notices.
			}
		})
		for _, ip := range []string{"127.0.0.2", "127.0.0.1", "127.0.0.3"} {
			conn := must.Get(net.DialUDP("udp", nil, &net.UDPAddr{IP: net.ParseIP(ip), Port: l.Addr().(*net.UDPAddr).Port}))(t)
			defer conn.Close()
			must.Do(t, conn.SetDeadline(time.Now().Add(time.Minute)))
			must.Get(conn.Write([]byte("a")))(t)
			for range 2 { // A connected socket takes nothing from another address.
				if n := must.Get(conn.Read(make([]byte, 9)))(t); n != 1 {
					t.Errorf("an answer has %d bytes", n)
				}
			}
		}
	}
}
