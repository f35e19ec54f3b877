//go:build e2e && linux

package node

import (
	"net"
	"testing"
	"time"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/test/must"
)

func TestClientThatWaitsForAReplyCounts(t *testing.T) {
	l := newLab(t, false)
	l.route(l.server)
	l.publish(sleep.Awake, l.server)
	l.start(Config{MaxResponseWait: time.Hour})
	listener := must.Get(l.server.Listen(l.at(l.server.IP, podPort)))(t)
	defer listener.Close()
	send := func(from, to net.Conn) {
		must.Get(from.Write([]byte("data")))(t)
		must.Get(to.Read(make([]byte, 4)))(t)
	}
	waiting := func() bool { return l.counts(func() { l.inLoop((*Daemon).countRequests) }) }

	for _, address := range []string{l.at(clusterIP, servicePort), l.at(l.server.IP, podPort)} {
		for name, end := range map[string]func(client, server net.Conn){
			"the reply":          func(client, server net.Conn) { send(server, client) },
			"both have closed":   func(client, server net.Conn) { client.Close(); server.Close() },
			"the client's reset": func(client, _ net.Conn) { must.Do(t, client.(*net.TCPConn).SetLinger(0)); client.Close() },
			"the server's reset": func(_, server net.Conn) { must.Do(t, server.(*net.TCPConn).SetLinger(0)); server.Close() },
			"the limit":          func(_, _ net.Conn) { l.inLoop(func(d *Daemon) { d.config.MaxResponseWait = 0 }) },
		} {
			l.inLoop(func(d *Daemon) { d.config.MaxResponseWait = time.Hour })
			client := must.Get(l.client.DialContext(t.Context(), "tcp", address))(t)
			server := must.Get(listener.Accept())(t)
			l.await("a connection that has sent nothing to be idle", func() bool { return !waiting() })
			send(client, server)
			for range 3 {
				if !waiting() {
					t.Errorf("a query to %s does not count", address)
				}
			}
			end(client, server)
			l.await("a query to "+address+" to stop counting after "+name, func() bool { return !waiting() })
			client.Close()
			server.Close()
		}
	}
}

func TestLongQueryRefusesSleep(t *testing.T) {
	l := newLab(t, false)
	l.service.IdleMillis = 1000
	l.route(l.server)
	l.publish(sleep.Awake, l.server)
	l.start(Config{MaxResponseWait: time.Hour})
	listener := must.Get(l.server.Listen(l.at(l.server.IP, podPort)))(t)
	defer listener.Close()
	client := must.Get(l.client.DialContext(t.Context(), "tcp", l.at(clusterIP, servicePort)))(t).(*net.TCPConn)
	defer client.Close()
	must.Get(client.Write([]byte("query")))(t)
	must.Do(t, client.CloseWrite())

	time.Sleep(3 * l.service.Idle() / 2)
	revision := l.publish(sleep.Announced, l.server)
	l.await("the node's answer", func() bool { return l.heartbeat().Agreed >= revision })
	if !l.asked() {
		t.Error("the node agreed to sleep")
	}
}
