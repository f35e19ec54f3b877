package test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const maxDatagram = 65507

// A udpEcho sends each datagram back, but answers whoAmI with the sender's address.
type udpEcho struct {
	rig.Service
	received atomic.Int64
}

const whoAmI = "who am I?"

func newUDPEcho(t *testing.T, ip, access string) *udpEcho {
	conn := must.Get(net.ListenUDP("udp", &net.UDPAddr{IP: net.ParseIP(ip)}))(t)
	must.Do(t, conn.SetWriteBuffer(2*maxDatagram))
	e := &udpEcho{Service: rig.Service{Name: "echo", Port: conn.LocalAddr().(*net.UDPAddr).Port, Protocol: "UDP", Access: access}}
	var serving sync.WaitGroup
	t.Cleanup(func() {
		conn.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for buffer := make([]byte, 1<<16); ; {
			n, from, err := conn.ReadFromUDPAddrPort(buffer)
			if err != nil {
				return
			}
			e.received.Add(1)
			if string(buffer[:n]) == whoAmI {
				n = copy(buffer, from.String())
			}
			_, _ = conn.WriteToUDPAddrPort(buffer[:n], from) // The client notices.
		}
	})
	return e
}

// dialUDP returns a connected socket, which takes answers only from addr. from may be empty.
func dialUDP(t *testing.T, from, addr string) *net.UDPConn {
	t.Helper()
	conn := must.Get(net.DialUDP("udp", &net.UDPAddr{IP: net.ParseIP(from)}, must.Get(net.ResolveUDPAddr("udp", addr))(t)))(t)
	must.Do(t, conn.SetWriteBuffer(2*maxDatagram))
	t.Cleanup(func() { conn.Close() })
	return conn
}

// ask repeats a datagram, as UDP's clients do, until it gets an answer that is wanted.
func ask(conn net.Conn, question []byte, wanted func(answer []byte) bool) error {
	buffer := make([]byte, 1<<16)
	return rig.Poll(rig.Timeout, func() error {
		_, err := conn.Write(question)
		for err = errors.Join(err, conn.SetReadDeadline(time.Now().Add(500*time.Millisecond))); err == nil; {
			var n int
			if n, err = conn.Read(buffer); err == nil && wanted(buffer[:n]) {
				return nil
			}
		}
		return fmt.Errorf("no answer to %d bytes: %w", len(question), err)
	})
}

func echoDatagram(conn net.Conn, size int) error {
	datagram := make([]byte, size)
	rand.Read(datagram)
	return ask(conn, datagram, func(answer []byte) bool { return bytes.Equal(answer, datagram) })
}

// flowOf returns the address from which a udpEcho hears a client.
func flowOf(t *testing.T, conn net.Conn) (address string) {
	t.Helper()
	must.Do(t, ask(conn, []byte(whoAmI), func(answer []byte) bool {
		address = string(answer)
		return bytes.HasPrefix(answer, []byte("127.0.0.1:"))
	}))
	return address
}

// checkFlows expects two clients to get their own datagrams of each size, on a lasting flow each.
func checkFlows(t *testing.T, addr string) {
	t.Helper()
	a, b := dialUDP(t, "", addr), dialUDP(t, "", addr)
	flow := flowOf(t, a)
	for _, size := range []int{0, 1, 1098, 1200, 1400, 1499, 9000, 16384, maxDatagram} {
		must.Do(t, errors.Join(echoDatagram(a, size), echoDatagram(b, size)))
	}
	rigtest.Expect(t, "the first client's flow", flowOf(t, a), flow)
	rigtest.Expect(t, "two clients' having one flow", flowOf(t, b) == flow, false)
}

// forwardUDP runs "warren forward" for a service, and returns it with its address.
func (w *workload) forwardUDP(service, token string, flags ...string) (*rig.Process, string) {
	w.t.Helper()
	command := w.cli.Command(append([]string{"forward", "alice." + w.name + "/" + service, "0"}, flags...)...)
	command.Env = append(command.Env, "WARREN_TOKEN="+token)
	p := w.start(command)
	must.Do(w.t, p.WaitLog("Forwarding", "UDP"))
	return p, regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(p.Lines("Forwarding")[0])
}

// expectRefusal sends datagrams until the entry counts a refusal.
func (in *install) expectRefusal(conn net.Conn, reason string) {
	in.t.Helper()
	rigtest.Eventually(in.t, func() error {
		_, _ = conn.Write([]byte("let me in")) // The count shows whether it arrived.
		count, err := in.entry.Metric("warren_gateway_refusals_total", "reason="+reason)
		return errors.Join(err, equal("a refusal for "+reason, count > 0, true))
	})
}

func TestUDPOnEveryPath(t *testing.T) {
	t.Parallel()
	in := cluster(t)
	for _, transport := range []string{"websocket", "quic"} {
		in.run(transport, func(t *testing.T, in *install) {
			in.transport = transport
			public, private := newUDPEcho(t, "127.0.0.1", "public"), newUDPEcho(t, "127.0.0.1", "owner")
			private.Name = "private"
			w := in.expose(public.Service, private.Service)
			w.wait(func(a rig.RDEAgent) bool { return a.Service("echo").State == "Listening" })
			rigtest.Expect(t, "the private service's port", w.status.Service("private").Port, 0)
			mentions(t, in.warren("describe", "rdeagent", w.name), fmt.Sprintf(":%d/udp", w.status.Service("echo").Port), "warren forward "+w.name+"/private")

			checkFlows(t, w.addr("echo"))
			checkFlows(t, in.agentGateway.Addr(w.status.Service("echo").Port))
			token := in.token("user", "alice")
			_, local := w.forwardUDP("private", token)
			checkFlows(t, local)

			// A stream of bytes reaches no UDP service.
			connect := in.cli.Command("connect", "alice."+w.name+"/private")
			refused(t, in.rig, connect, "no TCP service")

			// Flows carry on with the next agent.
			clients := []net.Conn{dialUDP(t, "", w.addr("echo")), dialUDP(t, "", local)}
			must.Do(t, errors.Join(echoDatagram(clients[0], 8), echoDatagram(clients[1], 8)))
			must.Do(t, w.agent.Stop(syscall.SIGTERM))
			w.connect(w.direct())
			must.Do(t, errors.Join(echoDatagram(clients[0], 8), echoDatagram(clients[1], 8)))
		})
	}
}

func TestUDPRules(t *testing.T) {
	t.Parallel()
	in := up(t, "--max-client-connections", "8")
	in.run("allowFrom", func(t *testing.T, in *install) {
		needAddress(t, "127.0.0.3")
		e := newUDPEcho(t, "127.0.0.1", "public")
		e.AllowFrom = []string{"127.0.0.3"}
		w := in.expose(e.Service)
		in.expectRefusal(dialUDP(t, "127.0.0.1", w.addr("echo")), "address")
		rigtest.Expect(t, "the number of datagrams that got in", e.received.Load(), 0)
		allowed := dialUDP(t, "127.0.0.3", w.addr("echo"))
		flow := flowOf(t, allowed)

		// The agent closes the flow's socket when its client stops being allowed.
		e.AllowFrom = []string{"127.0.0.1"}
		w.apply(e.Service)
		rigtest.Eventually(t, func() error {
			conn, err := net.ListenPacket("udp", flow)
			if err == nil {
				conn.Close()
			}
			return err
		})
	})
	in.run("a flow follows its service to another port", func(t *testing.T, in *install) {
		old, moved := newUDPEcho(t, "127.0.0.1", "public"), newUDPEcho(t, "127.0.0.1", "public")
		w := in.expose(old.Service)
		client := dialUDP(t, "", w.addr("echo"))
		must.Do(t, echoDatagram(client, 8))
		w.apply(moved.Service)
		rigtest.Eventually(t, func() error {
			return errors.Join(echoDatagram(client, 8), equal("a datagram at the new port", moved.received.Load() > 0, true))
		})
	})
	in.run("unsharing", func(t *testing.T, in *install) {
		e := newUDPEcho(t, "127.0.0.1", "owner")
		e.SharedWith = []string{"bob"}
		w := in.expose(e.Service)
		forward, local := w.forwardUDP("echo", in.token("user", "bob"))
		must.Do(t, echoDatagram(dialUDP(t, "", local), 8))
		e.SharedWith = nil
		w.apply(e.Service)
		must.Do(t, forward.WaitLog("shared"))
	})
	in.run("allow-ports", func(t *testing.T, in *install) {
		e := newUDPEcho(t, "127.0.0.1", "public")
		w := in.declare(e.Service)
		a := w.direct()
		a.Flags = []string{"--allow-ports", "1"}
		w.connect(a)
		w.wait(func(a rig.RDEAgent) bool { return a.Service("echo").State == "PortNotAllowed" })
		forward, local := w.forwardUDP("echo", in.token("user", "alice"))
		must.Get(dialUDP(t, "", local).Write(nil))(t)
		must.Do(t, forward.WaitLog("--allow-ports"))
		rigtest.Expect(t, "the number of datagrams that got in", e.received.Load(), 0)
	})
	in.run("a client's oldest flows make room", func(t *testing.T, in *install) {
		w := in.expose(newUDPEcho(t, "127.0.0.1", "public").Service)
		established := dialUDP(t, "", w.addr("echo"))
		flow := flowOf(t, established)
		must.Do(t, echoDatagram(established, 8))
		for range 20 {
			must.Do(t, echoDatagram(dialUDP(t, "", w.addr("echo")), 8))
		}
		rigtest.Expect(t, "evictions", in.metric(in.entry, "warren_gateway_udp_evicted_flows_total") >= 17, true)
		rigtest.Expect(t, "the established flow", flowOf(t, established), flow)
	})
	in.run("a service on IPv6 alone", func(t *testing.T, in *install) {
		if l, err := net.ListenPacket("udp", "[::1]:0"); err != nil || l.Close() != nil {
			t.Skip("loopback has no IPv6:", err)
		}
		w := in.expose(newUDPEcho(t, "::1", "public").Service)
		must.Do(t, echoDatagram(dialUDP(t, "", w.addr("echo")), 8))
	})
	in.run("the gateway's own port", func(t *testing.T, in *install) {
		port := in.ports(1)
		w := in.expose(rig.Service{Name: "loop", Port: port, Protocol: "UDP", ExternalPort: port})
		in.expectRefusal(dialUDP(t, "", w.addr("loop")), "loop")
	})
}

// dnsServer prepares a sleeper that runs dnsmasq, whose TCP and UDP services have one public port.
func (in *install) dnsServer(spec rig.Spec) *sleeper {
	port := in.ports(2)
	spec.Services = []rig.Service{
		{Name: "dns", Port: port, Protocol: "UDP", ExternalPort: port + 1},
		{Name: "dns-tcp", Port: port, Protocol: "TCP", ExternalPort: port + 1},
	}
	return &sleeper{workload: &workload{install: in}, spec: spec, argv: []string{
		rigtest.Need(in.t, "dnsmasq"), "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--bind-interfaces",
		"--listen-address=127.0.0.1", fmt.Sprint("--port=", port), "--address=/studio.test/192.0.2.7",
	}}
}

// dig expects a dnsServer's answer to a query that is sent only once.
func (in *install) dig(addr string, flags ...string) {
	in.t.Helper()
	host, port, _ := net.SplitHostPort(addr)
	args := append([]string{"@" + host, "-p", port, "+short", "+tries=1", "+time=30", "studio.test"}, flags...)
	rigtest.Expect(in.t, "dig's answer", must.Get(in.rig.Output(rig.Command{Program: rigtest.Need(in.t, "dig"), Args: args}))(in.t), "192.0.2.7\n")
}

func TestDNSWakesAndUnansweredDatagramsKeepNothingAwake(t *testing.T) {
	t.Parallel()
	in := up(t)
	for _, path := range []string{"port", "forward"} {
		in.run(path, func(t *testing.T, in *install) {
			s := in.dnsServer(rig.Spec{TTL: shortTTL}).launch().waitAsleep()
			addr, dropped := s.addr("dns"), func() bool { return true }
			if path == "forward" {
				var forward *rig.Process
				forward, addr = s.forwardUDP("dns", in.token("user", "alice"))
				dropped = func() bool { return len(forward.Lines("does not wake")) > 0 }
			}
			in.dig(addr)
			in.dig(s.addr("dns-tcp"), "+tcp")
			s.waitAsleep()

			// dnsmasq ignores what is too short for a query.
			starts, noise, sent := s.starts(), dialUDP(t, "", addr), new(atomic.Int64)
			stop := checkContinuously(t, func() error {
				time.Sleep(20 * time.Millisecond)
				sent.Add(1)
				_, err := noise.Write([]byte("?"))
				return err
			})
			rigtest.Eventually(t, func() error { return equal("the number of starts", s.starts(), starts+1) })
			s.waitAsleep()
			asleepAt := sent.Load()
			rigtest.Eventually(t, func() error { return equal("more noise", sent.Load() > asleepAt+30 && dropped(), true) })
			stop()
			rigtest.Expect(t, "the number of starts", s.starts(), starts+1)
			in.dig(addr)
		})
	}
}

func TestMoshOutlastsARestart(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	u := must.Get(r.Up(rig.Options{}))(t)
	in := &install{t: t, rig: r, cli: u.CLI, entry: u.Gateway, agentGateway: u.Gateway, transport: "quic"}
	port, env := in.ports(2), []string{"LC_ALL=C.UTF-8", "TERM=xterm", "MOSH_SERVER_NETWORK_TMOUT=120"}
	w := in.expose(
		rig.Service{Name: "public", Port: port, Protocol: "UDP", Access: "public"},
		rig.Service{Name: "private", Port: port + 1, Protocol: "UDP", Access: "owner"})
	_, local := w.forwardUDP("private", in.token("user", "alice"))

	var terminals []*rig.Terminal
	for i, addr := range []string{w.addr("public"), local} {
		server := must.Get(r.Run(rig.Command{
			Program: rigtest.Need(t, "mosh-server"), Args: []string{"new", "-i", "127.0.0.1", "-p", strconv.Itoa(port + i), "--", "sh"}, Env: env,
		}))(t)
		started := regexp.MustCompile(`(?s)MOSH CONNECT \d+ (\S+).*pid = (\d+)`).FindStringSubmatch(server.Stdout + server.Stderr)
		if started == nil {
			t.Fatalf("mosh-server did not start: %+v", server)
		}
		daemon := must.Get(os.FindProcess(must.Get(strconv.Atoi(started[2]))(t)))(t)
		t.Cleanup(func() { _ = daemon.Kill() })
		host, clientPort, _ := net.SplitHostPort(addr)
		// mosh-client needs a terminal, which script gives it.
		terminals = append(terminals, must.Get(r.Terminal(rig.Command{
			Program: rigtest.Need(t, "script"), Env: append([]string{"MOSH_KEY=" + started[1], "SHELL=/bin/sh"}, env...),
			Args: []string{"-qc", fmt.Sprintf("stty rows 24 cols 80; exec %s %s %s", rigtest.Need(t, "mosh-client"), host, clientPort), "/dev/null"},
		}))(t))
		must.Get(terminals[i].Type("n=111111; echo $((n*3))\n", "333333"))(t)
	}
	u.Kill()
	must.Do(t, u.Start())
	for _, terminal := range terminals {
		must.Get(terminal.Type("echo $((n*7))\n", "777777"))(t)
	}
}

func TestAUDPFloodIsDroppedAndStopsNoStream(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"websocket", "quic"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			in := up(t)
			in.transport = transport
			e, p := newUDPEcho(t, "127.0.0.1", "public"), newPairServer(t)
			w, relay := in.exposeVia(e.Service, p.Service)
			client, server := p.pair(w.addr("pair"))
			flooder := dialUDP(t, "", w.addr("echo"))
			must.Do(t, echoDatagram(flooder, 8))

			relay.Set(rig.Conditions{Rate: 2 << 20})
			stop := checkContinuously(t, func() (err error) {
				time.Sleep(time.Millisecond)
				for i := 0; i < 100 && err == nil; i++ {
					_, err = flooder.Write(make([]byte, 1200))
				}
				return err
			})
			rigtest.Eventually(t, func() error {
				return equal("a drop", in.metric(in.entry, "warren_gateway_udp_dropped_datagrams_total") > 0, true)
			})
			must.Do(t, sendAll(client, server))
			stop()
			must.Do(t, echoDatagram(flooder, 8))
			rigtest.Expect(t, "the number of tunnels", w.connections(), 1)
		})
	}
}
