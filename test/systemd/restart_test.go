//go:build e2e && linux

package systemd

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestUpRefusesNobody(t *testing.T) {
	s := newUp(t)
	s.restart()
	w := s.expose("studio", rig.Service{Name: "tcp"})
	s.waitProperty("NFileDescriptorStore", 3)

	s.serveThrough("a restart", w, s.restart)
	s.serveAfterCrash(w, func() {})
	s.serveThrough("an upgrade of systemd and a restart", w, func() {
		s.systemctl("daemon-reexec")
		s.restart()
	})
	s.waitProperty("NFileDescriptorStore", 3)

	s.systemctl("stop", "warrend")
	s.expectClosed(s.gateway.HTTPPort, s.gateway.HTTPSPort, w.Service("tcp").Port)
}

func TestGatewayRefusesNobody(t *testing.T) {
	s, control := newGateway(t)
	s.restart()
	w := s.expose("studio", rig.Service{Name: "tcp"})
	s.serveThrough("a restart", w, s.restart)

	// Connections also wait for a gateway that runs but has no configuration yet.
	must.Do(t, control.Signal(syscall.SIGSTOP))
	s.serveAfterCrash(w, func() {
		s.waitProperty("SubState", "running")
		rigtest.Eventually(t, func() error {
			_, err := s.gateway.AdminGet("/healthz")
			return err
		})
		must.Do(t, control.Signal(syscall.SIGCONT))
	})
}

func TestPortsFollowTheConfiguration(t *testing.T) {
	s := newUp(t)
	s.restart()
	w := s.expose("studio", rig.Service{Name: "tcp"})
	gone := s.expose("gone", rig.Service{Name: "tcp"})
	s.waitProperty("NFileDescriptorStore", 4)
	must.Get(s.cli.Output("delete", "gone"))(t)
	s.expectClosed(gone.Service("tcp").Port)
	s.waitProperty("NFileDescriptorStore", 3)

	// One old port is left unused, one becomes the admin port, and the service's overlaps its new address.
	old := s.gateway.Site
	s.gateway.HTTPPort, s.gateway.HTTPSPort = 80, 443
	s.set("HTTP_PORT", 80)
	s.set("HTTPS_PORT", 443)
	s.set("BIND", "0.0.0.0")
	s.setAdminPort(old.HTTPSPort)
	s.restart()
	must.Do(t, expectRefused(rig.Loopback(old.HTTPPort)))
	s.waitProperty("NFileDescriptorStore", 3)
	s.gateway.IP = "127.0.0.2"
	must.Get(s.Connect(rig.Agent{Server: "wss://127.0.0.1/ws", CAFile: old.CAFile, Token: must.Get(s.cli.Token("agent", "studio"))(t)}))(t)
	must.Do(t, s.get(tcpURL(w, "tcp")))

	s.set("BIND", "127.0.0.1")
	s.restart()
	for _, port := range []int{80, 443, w.Service("tcp").Port} {
		must.Do(t, expectRefused(s.gateway.Addr(port)))
	}
}

func TestSocketUnit(t *testing.T) {
	s := newUp(t)
	external := s.gateway.LastTCPPort
	s.write("/etc/systemd/system/warrend.socket", fmt.Sprintf("[Socket]\nListenStream=%s\nListenStream=%s", rig.Loopback(s.gateway.HTTPSPort), rig.Loopback(external)))
	s.systemctl("daemon-reload")
	s.systemctl("start", "warrend.socket")
	// A connection starts the service. Nothing is served on this port yet.
	conn := must.Get(net.DialTimeout("tcp", rig.Loopback(external), rig.Timeout))(t)
	defer conn.Close()
	must.Do(t, conn.SetDeadline(time.Now().Add(rig.Timeout)))
	_, err := conn.Read(make([]byte, 1))
	rigtest.Expect(t, fmt.Sprintf("%v is a reset", err), errors.Is(err, syscall.ECONNRESET), true)
	s.waitLog("a socket unit listens where nothing is served")
	s.waitReady()

	// The unit's socket outlives the first service that has its port.
	s.expose("first", rig.Service{Name: "tcp", ExternalPort: external})
	must.Get(s.cli.Output("delete", "first"))(t)
	w := s.expose("studio", rig.Service{Name: "tcp", ExternalPort: external})
	s.serveThrough("a restart", w, s.restart)
	s.waitProperty("NFileDescriptorStore", 1)

	s.set("BIND", "0.0.0.0")
	s.systemctl("restart", "warrend")
	s.waitLog("make its ListenStream match --bind")
}

func TestAgentSocketIsKept(t *testing.T) {
	s := newUp(t)
	s.set("RUNTIME", "docker") // The machine has no engine, but the socket is opened all the same.
	s.restart()
	w := s.expose("studio", rig.Service{Name: "tcp"})
	token := must.Get(s.cli.Token("agent", "studio"))(t)
	s.waitProperty("NFileDescriptorStore", 4)

	var agent *rig.Process
	s.serveAfterCrash(w, func() {
		agent = must.Get(s.Connect(rig.Agent{
			Server: "ws://localhost/ws", Token: token, Flags: []string{"--server-socket", filepath.Join(s.gateway.Dir, "agents", "gateway.sock")},
		}))(t)
	})
	rigtest.Expect(t, "the agent's failed attempts", strings.Join(agent.Lines("cannot connect"), "\n"), "")
	s.waitProperty("NFileDescriptorStore", 4)

	s.set("RUNTIME", "none")
	s.restart()
	s.waitProperty("NFileDescriptorStore", 3)
}
