package rig_test

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/rig"
)

// relayed returns both ends of a TCP connection through a relay, and both
// ends of a UDP flow through it.
func relayed(t *testing.T) (l *rig.Relay, client, server, udpClient net.Conn, udpServer net.PacketConn) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	r, err := rig.New("")
	check(err)
	t.Cleanup(func() { check(r.Close()) })
	port, err := r.Ports(1)
	check(err)
	listener, err := rig.Listen(rig.Loopback(port))
	check(err)
	defer listener.Close()
	udpServer, err = net.ListenPacket("udp", rig.Loopback(port))
	check(err)
	l, err = r.Relay(rig.Loopback(port))
	check(err)
	client, err = net.Dial("tcp", l.Addr)
	check(err)
	server, err = listener.Accept()
	check(err)
	udpClient, err = net.Dial("udp", l.Addr)
	check(err)
	for _, c := range []interface {
		io.Closer
		SetDeadline(time.Time) error
	}{client, server, udpClient, udpServer} {
		check(c.SetDeadline(time.Now().Add(rig.Timeout)))
		t.Cleanup(func() { c.Close() })
	}
	check(rig.Poll(rig.Timeout, func() error {
		if l.Flows() == 0 {
			return errors.New("the relay has no flow")
		}
		return nil
	}))
	return l, client, server, udpClient, udpServer
}

func TestRelaySlowsDataAndPassesItsEnd(t *testing.T) {
	l, client, server, _, _ := relayed(t)
	l.Set(rig.Conditions{Delay: 100 * time.Millisecond, Rate: 10_000})
	start := time.Now()
	if _, err := client.Write(make([]byte, 2000)); err != nil {
		t.Fatal(err)
	}
	client.Close()
	got, err := io.ReadAll(server)
	if took := time.Since(start); len(got) != 2000 || err != nil || took < 300*time.Millisecond {
		t.Errorf("read %d bytes in %v (%v), want 2000 in 300ms or more", len(got), took, err)
	}
}

func TestRelayCutsIdleFlows(t *testing.T) {
	l, client, server, _, _ := relayed(t)
	l.Set(rig.Conditions{IdleCut: 50 * time.Millisecond})
	for _, end := range []net.Conn{client, server} {
		if _, err := io.ReadAll(end); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v, want a reset", err)
		}
	}
}

func TestRelayResetsOnlyTheClient(t *testing.T) {
	l, client, server, _, _ := relayed(t)
	l.ResetClients()
	if _, err := io.ReadAll(client); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the client got %v, want a reset", err)
	}
	server.SetDeadline(time.Now().Add(200 * time.Millisecond)) //nolint:errcheck // The read shows it.
	if _, err := io.ReadAll(server); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the server got %v, want silence", err)
	}
}

func TestRelayRebinds(t *testing.T) {
	l, _, _, client, server := relayed(t)
	exchange := func() string {
		buf := make([]byte, 1)
		_, sendErr := client.Write(buf)
		_, from, receiveErr := server.ReadFrom(buf)
		_, replyErr := server.WriteTo(buf, from)
		_, err := client.Read(buf)
		if err := errors.Join(sendErr, receiveErr, replyErr, err); err != nil {
			t.Fatal(err)
		}
		return from.String()
	}
	before := exchange()
	l.Rebind()
	if after := exchange(); after == before {
		t.Errorf("the source is still %s", after)
	}
}
