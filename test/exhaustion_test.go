package test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// This file has what happens when descriptors, a log's reader, or etcd's token run out.

func withDescriptors(n int) rig.Host {
	return rig.Host{Prefix: []string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, n), "sh"}}
}

func TestServerOutOfDescriptors(t *testing.T) {
	t.Parallel()
	const limit = 256
	in := upWith(t, rigtest.New(t), rig.Options{Host: withDescriptors(limit)})
	crowded, other := in.expose(echoService(t), publicHTTP("web", serveText(t, "page"))), in.expose(echoService(t))
	session := dialEcho(t, other.addr("echo"))

	// The server closes idle connections to make room.
	for range 2 * limit {
		conn := dial(t, in.entry.Addr(in.entry.HTTPPort))
		fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", crowded.host("web"))
		must.Get(conn.Read(make([]byte, 1024)))(t)
	}
	// It also closes unfinished requests that it has not admitted.
	for _, host := range []string{"nobody.localhost", "localhost"} {
		for range limit / 2 {
			fmt.Fprintf(dial(t, in.entry.Addr(in.entry.HTTPPort)), "POST / HTTP/1.1\r\nContent-Length: 9\r\nHost: %s\r\n\r\n", host)
			fmt.Fprint(dial(t, in.entry.Admin), "GET")
		}
	}
	must.Do(t, in.entry.WaitLog("short of file descriptors"))
	rigtest.Expect(t, "having shed some", in.metric(in.entry, "warren_gateway_shed_total") >= limit, true)

	// Busy connections stay open, and one client cannot take every descriptor.
	var served int
	for range limit {
		if conn, err := dialFrom("127.0.0.1", crowded.addr("echo")); err == nil {
			t.Cleanup(func() { conn.Close() })
			if echo(conn) == nil {
				served++
			}
		}
	}
	rigtest.Expect(t, fmt.Sprint(served, " connections being a fair share"), served > limit/8 && served < limit/2, true)
	must.Do(t, echo(session))
	must.Do(t, echoes(other.addr("echo"))())
	must.Do(t, echoes(in.expose(echoService(t)).addr("echo"))())
}

func TestAgentOutOfDescriptors(t *testing.T) {
	t.Parallel()
	const limit = 64
	in := up(t)
	w := in.declare(echoService(t), publicHTTP("web", serveText(t, "page")))
	a := w.direct()
	a.Host = withDescriptors(limit)
	w.connect(a)
	var held []net.Conn
	for len(held) < limit {
		conn, err := dialFrom("127.0.0.1", w.addr("echo"))
		if err != nil {
			break
		}
		held = append(held, conn)
		if echo(conn) != nil {
			break
		}
	}
	must.Do(t, in.get(w.url("web")).isRefusal(http.StatusServiceUnavailable, "agent_descriptor_limit"))
	must.Do(t, w.agent.WaitLog("run out of file descriptors"))
	for _, conn := range held {
		conn.Close()
	}
	rigtest.Eventually(t, func() error { return in.get(w.url("web")).hasBody("page") })
	rigtest.Expect(t, "what the agent blamed", fmt.Sprint(w.agent.Lines("nothing listens")), "[]")
}

func TestLogsThatNobodyReads(t *testing.T) {
	t.Parallel()
	for _, reader := range []string{"stalls", "goes"} {
		t.Run(reader, func(t *testing.T) {
			t.Parallel()
			r := rigtest.New(t)
			fifo := r.Dir + "/log"
			must.Do(t, syscall.Mkfifo(fifo, 0o600))
			pipe := must.Get(os.OpenFile(fifo, os.O_RDONLY|syscall.O_NONBLOCK, 0))(t)
			defer pipe.Close()
			redirected := rig.Host{Prefix: []string{"sh", "-c", `exec "$@" >"$0" 2>&1`, fifo}}
			in := upWith(t, r, rig.Options{Host: redirected, Flags: []string{"--access-log", "-"}})
			in.cli.Host = rig.Host{}
			if reader == "goes" {
				pipe.Close()
			}
			w := in.expose(publicHTTP("web", serveText(t, "page")), echoService(t))
			client := in.client()
			for range 50 { // Some 2 MB of access log.
				must.Do(t, fetch(t.Context(), client, w.url("web")+"/"+strings.Repeat("x", 40<<10)).hasBody("page"))
			}
			must.Do(t, echoes(w.addr("echo"))()) // This makes an audit record.
			rigtest.Expect(t, "having dropped lines", in.metric(in.entry, "warren_log_dropped_lines_total") > 0, true)
			exitsCleanlyOnSignal(t, in.entry.Process)
		})
	}
}

func exitsCleanlyOnSignal(t *testing.T, p *rig.Process) {
	t.Helper()
	must.Do(t, p.Signal(syscall.SIGTERM))
	exitsCleanly(t, p)
}

func reset(t *testing.T, conn *net.TCPConn) {
	t.Helper()
	must.Do(t, errors.Join(conn.SetLinger(0), conn.Close()))
}

func TestGoneClientsGiveUpTheirPlacesInAWake(t *testing.T) {
	t.Parallel()
	in := up(t)
	s := in.app(rig.Spec{TTL: "1h"})
	s.argv = []string{"sleep", "600"} // No wake ever ends.
	s.launch()
	in.warren("sleep", s.name)
	web := in.entry.Addr(in.entry.HTTPPort)
	var conns []*net.TCPConn
	for _, c := range [][2]string{
		{s.addr("echo"), "data"},
		{web, "POST / HTTP/1.1\r\nContent-Length: 9\r\nHost: " + s.host("web") + "\r\n\r\nsome"},
		{web, "GET / HTTP/1.1\r\nHost: " + s.host("web") + "\r\n\r\n"},
	} {
		conns = append(conns, dial(t, c[0]))
		must.Get(io.WriteString(conns[len(conns)-1], c[1]))(t)
	}
	must.Do(t, in.entry.WaitMetric(3, "warren_gateway_waiting"))
	// A client that has only half-closed its connection is still waiting.
	halfClosed := dial(t, s.addr("echo"))
	must.Do(t, halfClosed.CloseWrite())
	must.Do(t, in.entry.WaitMetric(4, "warren_gateway_waiting"))
	for _, conn := range conns {
		reset(t, conn)
	}
	must.Do(t, in.entry.WaitMetric(1, "warren_gateway_waiting"))
	reset(t, halfClosed)
	must.Do(t, in.entry.WaitMetric(0, "warren_gateway_waiting"))
}

func TestGoneClientsFreeWhatAServiceHoldsUp(t *testing.T) {
	t.Parallel()
	in := up(t)
	// It switches protocols if asked, and reads nothing more.
	sink := serveTCP(t, func(conn *net.TCPConn) {
		head := make([]byte, 3)
		if _, err := io.ReadFull(conn, head); err == nil && string(head) == "GET" {
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: test\r\n\r\n")
		}
		<-t.Context().Done()
	})
	w := in.declare(publicHTTP("web", sink), tcpService("raw", sink))
	a, metrics := w.direct(), in.ports(1)
	a.Flags = []string{"--metrics-listen", fmt.Sprint(metrics)}
	w.connect(a)
	agent, web := &rig.Server{Admin: rig.Loopback(metrics), Process: w.agent}, in.entry.Addr(in.entry.HTTPPort)
	var conns []*net.TCPConn
	for _, c := range [][2]string{
		{w.addr("raw"), "data"},
		{web, "PUT / HTTP/1.1\r\nContent-Length: 9000000000\r\nHost: " + w.host("web") + "\r\n\r\n"},
		{web, "GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: test\r\nHost: " + w.host("web") + "\r\n\r\n"},
	} {
		conn := dial(t, c[0])
		must.Get(io.WriteString(conn, c[1]))(t)
		for chunk, err := make([]byte, 1<<20), error(nil); !timedOut(err); _, err = conn.Write(chunk) {
			must.Do(t, errors.Join(err, conn.SetWriteDeadline(time.Now().Add(300*time.Millisecond))))
		}
		conns = append(conns, conn)
	}
	must.Do(t, agent.WaitMetric(3, "warren_agent_connections"))
	for _, conn := range conns {
		reset(t, conn)
	}
	must.Do(t, in.entry.WaitMetric(0, "warren_gateway_connections"))
	must.Do(t, agent.WaitMetric(0, "warren_agent_connections"))
}

func TestEtcdTokenExpires(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	etcd := must.Get(r.StartEtcd(rig.EtcdOptions{TokenSeconds: 1}))(t)
	admin := must.Get(clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL}, Logger: zap.NewNop()}))(t)
	defer admin.Close()
	ctx := t.Context()
	must.Get(admin.UserAdd(ctx, "root", "sesame"))(t)
	must.Get(admin.UserGrantRole(ctx, "root", "root"))(t)
	must.Get(admin.AuthEnable(ctx))(t)
	in := clusterOn(t, r, 1, etcd.URL, "--etcd-user", "root", "--etcd-password", "sesame")
	s := in.app(rig.Spec{TTL: "1h"}).launch()

	// A token that nobody uses, made after all of the control plane's, shows when those have expired.
	token := must.Get(admin.Authenticate(ctx, "root", "sesame"))(t).Token
	idleClient := must.Get(clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL}, Token: token, Logger: zap.NewNop()}))(t)
	defer idleClient.Close()
	for err := error(nil); err == nil; _, err = idleClient.Get(ctx, "x") {
		time.Sleep(3 * time.Second) // Each use renews it, and etcd looks once a second.
	}

	in.entry = in.addGateway("127.0.0.3")
	in.warren("sleep", s.name)
	must.Do(t, echoes(s.addr("echo"))())
	rigtest.Expect(t, "gateways that were thrown out", fmt.Sprint(in.cluster.ControlPlanes[0].Lines("gateway disconnected", "auth token")), "[]")
}
