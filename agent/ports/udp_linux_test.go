package ports

import (
	"log/slog"
	"net"
	"testing"

	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/test/must"
)

func TestOnlyUnconnectedSocketsAreUDPServices(t *testing.T) {
	server := must.Get(net.ListenUDP("udp4", &net.UDPAddr{IP: loopback4.AsSlice()}))(t)
	defer server.Close()
	client := must.Get(net.DialUDP("udp4", nil, server.LocalAddr().(*net.UDPAddr)))(t)
	defer client.Close()
	portOf := func(conn net.Conn) uint16 { return conn.LocalAddr().(*net.UDPAddr).AddrPort().Port() }
	for name, list := range map[string]func() (udpPorts, error){"best": boundUDPPorts, "proc": func() (udpPorts, error) { return udpPortsFromProc("/proc") }} {
		// Others' sockets come and go, and make the kernel skip rows.
		must.Await(t, "the right ports from "+name, func() bool {
			ports := must.Get(list())(t)
			return ports.all[portOf(server)] == ownListener && ports.ipv4[portOf(server)] == ownListener && ports.all[portOf(client)] == noListener
		})
	}
}

func TestAnOwnersUDPPortMustBeTheirOwn(t *testing.T) {
	table := must.Get(New(Config{Logger: slog.New(slog.DiscardHandler), SharedMachine: true}))(t)
	bound := udpPorts{all: listeners{1: ownListener, 2: foreignListener}}
	for s, want := range map[*service]tunnel.Readiness{
		{port: 1, ownerAdded: true}: tunnel.Up,
		{port: 2, ownerAdded: true}: tunnel.NotAllowed,
		{port: 2}:                   tunnel.Up,
		{port: 3, ownerAdded: true}: tunnel.Down,
	} {
		if got := table.udpReadiness(s, bound, nil); got != want {
			t.Errorf("port %d, added by the owner: %v, is %s, want %s", s.port, s.ownerAdded, got, want)
		}
	}
}
