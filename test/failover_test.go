package test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"syscall"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestDrain(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"websocket", "quic"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			in := cluster(t)
			in.transport = transport
			old, next := in.addGateway("127.0.0.3", "--drain-timeout", "10m"), in.agentGateway
			in.agentGateway = old
			w, balancer := in.exposeVia(echoService(t), publicHTTP("web", serveHTTP(t, mirror)))
			conn, socket, stop := dialEcho(t, w.addr("echo")), in.webSocket(w.url("web")), checkContinuously(t, w.serving())
			own := dialEcho(t, old.Addr(w.status.Service("echo").Port))

			balancer.Retarget(next.Addr(next.HTTPSPort))
			must.Do(t, old.Signal(syscall.SIGTERM))
			rigtest.Eventually(t, func() error {
				_, err := old.AdminGet("/readyz")
				return equal("being ready", err == nil, false)
			})
			must.Do(t, next.WaitMetric(1, "warren_gateway_agents"))

			// Once it has stopped accepting, only its own client keeps it running. The others move with the agent.
			rigtest.Eventually(t, func() error {
				conn, err := dialFrom("", old.Addr(old.HTTPPort))
				if err == nil {
					conn.Close()
				}
				return equal("accepting", err == nil, false)
			})
			must.Do(t, errors.Join(echo(own), old.Alive()))
			own.Close()
			exitsCleanly(t, old.Process)
			must.Do(t, errors.Join(echo(conn), echo(socket)))
			stop()
		})
	}
}

func TestDrainHasADeadline(t *testing.T) {
	t.Parallel()
	in, p := up(t, "--drain-timeout", "1s"), newPairServer(t)
	client, server := p.pair(in.expose(p.Service).addr("pair"))
	in.stop(in.entry.Process)
	must.Do(t, errors.Join(checkAborted("a connection that outlasted the deadline", client), checkAborted("its service's end", server)))
}

func TestOnlyGatewayServesWhileItDrains(t *testing.T) {
	t.Parallel()
	in := up(t, "--drain-timeout", "10m")
	w, network := in.exposeVia(echoService(t), publicHTTP("web", serveText(t, "web")))
	conn := dialEcho(t, w.addr("echo"))
	must.Do(t, in.entry.Signal(syscall.SIGTERM))
	must.Do(t, in.entry.WaitLog("waiting for connections to end"))

	network.Cut() // Agents are still let in too.
	must.Do(t, errors.Join(echo(conn), echoOnce("", w.addr("echo"), rig.Timeout), in.get(w.url("web")).hasBody("web")))
	in.warren("get", "rdeagents")
	conn.Close()
	exitsCleanly(t, in.entry.Process)
}

// The newer agent serves, and stops answering without a word.
func TestNewConnectionMovesToAStandby(t *testing.T) {
	onPaths(t, func(t *testing.T, in *install) {
		received := make(chan string, 8)
		w := in.expose(tcpService("count", serveTCP(t, func(conn *net.TCPConn) {
			text, _ := io.ReadAll(conn)
			received <- string(text)
			_, _ = conn.Write(text)
		})))
		w.connect(w.direct())
		w.waitCondition("DuplicateAgent", "True")
		signal := syscall.SIGSTOP
		if in.transport == "quic" {
			signal = syscall.SIGKILL // No kernel resets its connection.
		}
		must.Do(t, w.agent.Signal(signal))

		conn := dial(t, w.addr("count"))
		must.Get(io.WriteString(conn, "once"))(t)
		must.Do(t, conn.CloseWrite())
		rigtest.Expect(t, "the answer", string(must.Get(io.ReadAll(conn))(t)), "once")

		// The agent may still find the connection's start in its socket, but none of its data.
		if signal == syscall.SIGSTOP {
			must.Do(t, w.agent.Signal(syscall.SIGCONT))
			must.Do(t, w.agent.Stop(syscall.SIGTERM))
		}
		var all string
		for len(received) > 0 {
			all += <-received
		}
		rigtest.Expect(t, "what the service received", all, "once")
	}, paths...)
}

func TestConnectionsWaitForAReconnectingAgent(t *testing.T) {
	onPaths(t, func(t *testing.T, in *install) {
		w := in.expose(echoService(t), publicHTTP("web", serveText(t, "web")))
		w.agent.Kill()
		must.Do(t, in.agentGateway.WaitMetric(0, "warren_gateway_agents"))

		conn, replies := dial(t, w.addr("echo")), make(chan reply, 1)
		go func() { replies <- in.get(w.url("web")) }()
		must.Do(t, in.entry.WaitMetric(2, "warren_gateway_connections"))
		in.start(w.direct().Command())
		must.Do(t, echo(conn))
		must.Do(t, (<-replies).hasBody("web"))
	}, websocketPath, meshPath)
}

func TestControlPlaneDown(t *testing.T) {
	t.Parallel()
	in := cluster(t)
	w := in.expose(echoService(t), publicHTTP("web", serveHTTP(t, mirror)))
	late, alice := in.declare(privateHTTP("web", serveText(t, "late"))), in.token("user", "alice")
	// Both gateways have the token once they have a later change.
	marker := in.declare(publicHTTP("web", late.probe))
	for _, g := range in.gateways() {
		rigtest.Eventually(t, func() error { return in.at(g).get(marker.url("web")).hasStatus(http.StatusServiceUnavailable) })
	}
	conn, stop := dialEcho(t, w.addr("echo")), checkContinuously(t, w.serving())

	cp := in.cluster.ControlPlanes[0]
	cp.Kill()
	refused(t, in.rig, in.cli.Command("get"), "control plane")
	_, err := in.rig.Connect(late.direct())
	must.Do(t, err)
	must.Do(t, in.at(in.agentGateway).get(late.url("web"), "Warren-Token", alice).hasBody("late"))
	must.Do(t, in.at(in.agentGateway).get(late.url("web")).hasStatus(http.StatusUnauthorized))
	for _, g := range in.gateways() {
		_, err := g.AdminGet("/readyz")
		must.Do(t, err)
	}

	// Changes made during the outage now arrive, and no traffic fails meanwhile.
	must.Do(t, cp.Start())
	late.waitPhase("Ready")
	rigtest.Eventually(t, func() error { return in.get(late.url("web"), "Warren-Token", alice).hasBody("late") })
	stop()
	must.Do(t, echo(conn))
}

// at returns the installation as seen by a user who enters at g.
func (in *install) at(g *rig.Gateway) *install {
	other := *in
	other.entry = g
	return &other
}

func TestControlPlaneFailover(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	etcd, err := r.StartEtcd(rig.EtcdOptions{})
	must.Do(t, err)
	in := clusterOn(t, r, 2, etcd.URL)
	w := in.expose(echoService(t), publicHTTP("web", serveHTTP(t, mirror)))
	conn, stop := dialEcho(t, w.addr("echo")), checkContinuously(t, w.serving())
	// A new port needs a leader, and a new agent needs both gateways informed.
	works := func() {
		t.Helper()
		rigtest.Eventually(t, func() error { return in.cli.Apply(rig.Manifest("canary", "alice", publicHTTP("web", w.probe))) })
		rigtest.Eventually(t, func() error {
			_, err := in.cli.Output("delete", "canary", "--ignore-not-found")
			return err
		})
		dialEcho(t, in.expose(echoService(t)).addr("echo"))
	}

	planes := in.cluster.ControlPlanes
	for i, leader := range planes {
		must.Do(t, leader.WaitMetric(1, "warren_controlplane_leader"))
		must.Do(t, planes[1-i].WaitMetric(0, "warren_controlplane_leader"))
		leader.Kill()
		must.Do(t, planes[1-i].WaitMetric(1, "warren_controlplane_leader"))
		works()
		must.Do(t, leader.Start())
	}

	etcd.Stop()
	must.Do(t, planes[0].WaitMetric(0, "warren_controlplane_leader"))
	must.Do(t, etcd.Start())
	works()
	stop()
	must.Do(t, echo(conn))
}
