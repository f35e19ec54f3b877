package test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestAgent(t *testing.T) {
	t.Parallel()
	in := up(t)
	in.run("RefusedTokens", refusedTokens)
	in.run("OneClearLine", connectionErrors)
	in.run("ServerURLs", serverURLs)
	in.run("AllowPorts", allowPorts)
	in.run("PastedToken", pastedToken)
}

func refusedTokens(t *testing.T, in *install) {
	w, other := in.declare(echoService(t)), in.declare(echoService(t))
	revoked := in.token("agent", w.name)
	in.token("revoke", revoked)
	// Changes arrive in order, so once a later one has arrived, the revocation has too.
	in.expose(echoService(t))

	var agents []*rig.Process
	tokens := []string{"wrong", w.agentToken + "x", revoked, other.agentToken, in.token("user", "alice", "--admin")}
	for _, transport := range []string{"websocket", "quic"} {
		for _, token := range tokens {
			a := in.agentGateway.Agent(token)
			a.Transport, a.Flags = transport, []string{"--workload", w.name}
			agents = append(agents, in.start(a.Command()))
		}
	}
	for _, agent := range agents {
		code, err := agent.Wait()
		must.Do(t, err)
		rigtest.Expect(t, "the exit code", code, 1)
		mentions(t, strings.Join(agent.Lines("warren-agent:"), ""), "token")
		for _, secret := range tokens[1:] {
			if strings.Contains(agent.Log()+in.agentGateway.Log(), secret) {
				t.Errorf("a token was logged: %s", secret)
			}
		}
	}
	w.waitPhase("Pending")
	other.waitPhase("Pending")

	a := w.direct()
	a.Flags = []string{"--workload", "default/" + w.name}
	w.connect(a)
}

func connectionErrors(t *testing.T, in *install) {
	w := in.declare(echoService(t))
	https, plain := in.agentGateway.Addr(in.agentGateway.HTTPSPort), in.agentGateway.Addr(in.agentGateway.HTTPPort)
	for _, c := range []struct {
		name, scheme, target, caFile, says string
	}{
		{"UnknownCA", "wss", https, "", "--ca-file"},
		{"NoTLS", "wss", plain, in.agentGateway.CAFile, "does not speak TLS"},
		{"NotWarren", "ws", rig.Loopback(serveHTTP(t, http.NotFound)), "", "--server"},
	} {
		in.run(c.name, func(t *testing.T, in *install) {
			relay := in.relay(c.target)
			agent := in.start(rig.Agent{Server: c.scheme + "://" + relay.Addr, Token: w.agentToken, CAFile: c.caFile}.Command())
			rigtest.Eventually(t, func() error { return equal("having tried 4 times", relay.Flows() >= 4, true) })
			must.Do(t, agent.Alive())
			mentions(t, agent.Log(), "cannot connect", relay.Addr, c.says)
			rigtest.Expect(t, "the number of lines", len(agent.Lines()), 1)
		})
	}

	in.run("NoServerYet", func(t *testing.T, in *install) {
		addr := rig.Loopback(in.ports(1))
		agent := in.start(rig.Agent{Server: "ws://" + addr, Token: w.agentToken}.Command())
		must.Do(t, agent.WaitLog("cannot connect", addr, "refused"))
	})
}

func serverURLs(t *testing.T, in *install) {
	w := in.declare(echoService(t))
	for _, server := range []string{
		fmt.Sprintf("ws://127.0.0.1:%d/ws", in.agentGateway.HTTPPort),
		fmt.Sprintf("http://localhost:%d", in.agentGateway.HTTPPort),
		fmt.Sprintf("https://localhost:%d/", in.agentGateway.HTTPSPort),
	} {
		a := w.direct()
		a.Server = server
		w.connect(a)
		dialEcho(t, w.addr("echo"))
		in.stop(w.agent)
		w.waitPhase("Offline")
	}
}

func allowPorts(t *testing.T, in *install) {
	var dialled atomic.Bool
	secret := serveTCP(t, func(*net.TCPConn) { dialled.Store(true) })
	allowed := echoService(t)
	w := in.declare(allowed, tcpService("secret", secret))
	a := w.direct()
	a.Flags = []string{"--allow-ports", fmt.Sprintf("%d,%d-%[2]d", allowed.Port, in.ports(1))}
	w.connect(a)
	dialEcho(t, w.addr("echo"))
	must.Do(t, checkRejected("", w.addr("secret")))

	// The limit also binds services that the server adds later.
	w.apply(allowed, publicHTTP("later", secret))
	w.wait(func(a rig.RDEAgent) bool { return a.Service("later").State == "PortNotAllowed" })
	got := in.get(w.url("later"))
	must.Do(t, got.hasStatus(http.StatusBadGateway))
	mentions(t, got.body+w.status.Condition("ServicesListening").Message, "--allow-ports")
	rigtest.Expect(t, "having dialled the port", dialled.Load(), false)

	a.Flags = []string{"--allow-ports", "22,ssh"}
	refused(t, in.rig, a.Command(), "--allow-ports", "ssh")
}

func pastedToken(t *testing.T, in *install) {
	w := in.declare(echoService(t))
	pasted := in.warren("token", "agent", w.name)
	rigtest.Expect(t, "what follows the token", strings.TrimPrefix(pasted, strings.Fields(pasted)[0]), "\n")
	file := writeFile(t, in.rig, "token", strings.TrimSpace(pasted)+"\r\n")
	for _, a := range []rig.Agent{
		{Token: pasted},
		{Env: []string{"WARREN_TOKEN=" + pasted}},
		{Flags: []string{"--token-file", file}},
	} {
		a.Server, a.CAFile = w.direct().Server, in.agentGateway.CAFile
		w.connect(a)
		in.stop(w.agent)
	}

	must.Do(t, os.Remove(file))
	refused(t, in.rig, rig.Agent{Server: w.direct().Server, Flags: []string{"--token-file", file}}.Command(), file)
}
