package access

import (
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/warren-rde/warren/dataplane/internal/instance"
	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/listen"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/gatewaypb"
)

func TestOneIPv6NetworkIsOneClient(t *testing.T) {
	at := func(addr string) client { return clientOf(&Connection{Client: netip.MustParseAddr(addr)}) }
	if at("2001:db8::1") != at("2001:db8::2") || at("2001:db8::1") == at("2001:db8:0:1::1") || at("192.0.2.1") == at("192.0.2.2") {
		t.Error("addresses are grouped wrongly")
	}
	if clientOf(&Connection{}) != (client{}) {
		t.Error("an unknown client counts as someone")
	}
}

func newTestWorkload() *Workload {
	log := slog.New(slog.DiscardHandler)
	self := instance.New("test", log, nil)
	a := New(Config{Instance: self, Sockets: listen.NewSockets(self, 100), MaxConnections: 1000, MaxClientConnections: 1000, AuditLog: log})
	return a.NewWorkload(policyWith("ssh", "db"))
}

func policyWith(services ...string) *route.Policy {
	workload := new(gatewaypb.Workload)
	for _, name := range services {
		workload.Services = append(workload.Services, &gatewaypb.Service{Name: name, Protocol: gatewaypb.Protocol_PROTOCOL_TCP, Access: gatewaypb.Access_ACCESS_PUBLIC})
	}
	return route.NewPolicy(workload)
}

func tcpConnection(service, client string) *Connection {
	return &Connection{Service: service, Protocol: gatewaypb.Protocol_PROTOCOL_TCP, Client: netip.MustParseAddr(client), Began: time.Now()}
}

func TestConnectHasItsOwnLimitForEachClient(t *testing.T) {
	w := newTestWorkload()
	enter := func(client string, byConnect bool, want *problem.Problem) *Connection {
		t.Helper()
		c := tcpConnection("ssh", client)
		c.Buffered = byConnect
		if got := w.Enter(c); got != want {
			t.Fatalf("with %d connections, %s got %v, want %v", w.Connections(), client, got, want)
		}
		return c
	}
	var last *Connection
	for range maxClientConnects {
		last = enter("192.0.2.1", true, nil)
	}
	enter("192.0.2.1", true, problem.ClientLimit)
	enter("192.0.2.1", false, nil)
	enter("192.0.2.2", true, nil)
	w.Leave(last)
	enter("192.0.2.1", true, nil)
}

func TestOnlyDisallowedConnectionsAreCancelled(t *testing.T) {
	w, cancelled := newTestWorkload(), map[string]bool{}
	for _, service := range []string{"ssh", "db"} {
		c := tcpConnection(service, "192.0.2.1")
		c.Cancel = func() { cancelled[service] = true }
		if refused := w.Enter(c); refused != nil {
			t.Fatal(refused)
		}
	}
	w.SetPolicy(policyWith("ssh"), func() {})
	if cancelled["ssh"] || !cancelled["db"] {
		t.Errorf("removing the service db cancelled %v", cancelled)
	}
	w.Remove()
	if refused := w.Enter(tcpConnection("ssh", "192.0.2.1")); !cancelled["ssh"] || refused != problem.NoSuchHost {
		t.Errorf("removing the workload cancelled %v, and a new connection got %v", cancelled, refused)
	}
}
