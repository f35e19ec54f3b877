//go:build linux

package outage

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

const (
	owner = "alice"
	// TCPService is public, and every workload has it. Its connections end in this process.
	TCPService = "tcp"
)

// A Workload has its agent and its services on the site's machine.
type Workload struct {
	Name   string
	Agent  *rig.Process
	Status rig.RDEAgent

	site     *Site
	listener *net.TCPListener
}

// AddWorkload returns a workload that is ready, and is named after its agent's transport.
func (s *Site) AddWorkload(transport string, services ...rig.Service) *Workload {
	port := must.Get(s.Rig.Ports(1))(s.t)
	w := &Workload{Name: transport, site: s, listener: must.Get(s.Machine.Listen(rig.Loopback(port)))(s.t).(*net.TCPListener)}
	s.Rig.Cleanup(func() { w.listener.Close() })
	must.Do(s.t, s.admin.Apply(rig.Manifest(w.Name, owner, append(services, rig.Service{Name: TCPService, Port: port, Protocol: "TCP", Access: "public"})...)))
	w.Agent = must.Get(s.Rig.Connect(rig.Agent{
		Host: s.Machine.Host, Server: s.url(), Token: must.Get(s.admin.Token("agent", w.Name))(s.t), CAFile: s.CAFile, Transport: transport, Env: s.agentEnv,
	}))(s.t)
	w.Agent.Name = "agent of " + w.Name
	w.Status = must.Get(s.admin.WaitPhase(w.Name, "Ready"))(s.t)
	s.Workloads = append(s.Workloads, w)
	return w
}

// PublicAddr returns where a node serves TCPService to plain clients.
func (w *Workload) PublicAddr(n *Node) string {
	return net.JoinHostPort(n.IP, fmt.Sprint(w.Status.Service(TCPService).Port))
}

// Dial connects from a host to an address that leads to TCPService, and returns both ends.
func (w *Workload) Dial(from *netlab.Host, addr string) (client, service *net.TCPConn) {
	// A node that has just started may not listen yet.
	must.Do(w.site.t, rig.Poll(rig.Timeout, func() error {
		conn, err := from.DialContext(context.Background(), "tcp", addr)
		client, _ = conn.(*net.TCPConn)
		return err
	}))
	w.site.Rig.Cleanup(func() { client.Close() })
	return client, w.Accept(client)
}

// Accept returns the service's end of the connection to TCPService that client writes to.
func (w *Workload) Accept(client io.Writer) *net.TCPConn {
	t, id, deadline := w.site.t, rand.Text(), time.Now().Add(rig.Timeout)
	must.Get(io.WriteString(client, id))(t)
	must.Do(t, w.listener.SetDeadline(deadline))
	for {
		conn, got := must.Get(w.listener.AcceptTCP())(t), make([]byte, len(id))
		must.Do(t, conn.SetReadDeadline(deadline))
		if _, err := io.ReadFull(conn, got); err == nil && string(got) == id {
			must.Do(t, conn.SetReadDeadline(time.Time{}))
			w.site.Rig.Cleanup(func() { conn.Close() })
			return conn
		}
		conn.Close() // The agent has probed the port.
	}
}

// Echo sends back all that arrives on conn, and then its end. It passes a failure on as a reset.
func Echo(conn *net.TCPConn) {
	if _, err := io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}); err != nil || conn.CloseWrite() != nil {
		rig.Reset(conn)
	}
}

// awaitTransport waits until the agent's latest tunnel is on a transport.
func (w *Workload) awaitTransport(transport string) {
	must.Do(w.site.t, rig.Poll(rig.Timeout, func() error {
		if got := w.Transport(); got != transport {
			return fmt.Errorf("the agent of %s is on %s", w.Name, got)
		}
		return nil
	}))
}

// Transport returns that of the agent's latest tunnel.
func (w *Workload) Transport() string {
	if all, quic := w.Agent.Lines("connected", "transport="), w.Agent.Lines("connected", "transport=quic"); len(quic) > 0 && quic[len(quic)-1] == all[len(all)-1] {
		return "quic"
	}
	return "websocket"
}
