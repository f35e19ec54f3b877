//go:build e2e && linux

package systemd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// A service is warrend.service on a machine, as its users see it.
type service struct {
	*machine
	gateway *rig.Gateway
	cli     rig.CLI
	// settings are the flags, as lines of warrend.env.
	settings []string
}

// newUp prepares the unit as it is shipped, for "warrend up".
func newUp(t *testing.T) *service {
	m := boot(t)
	site := must.Get(m.NewSite(10))(t)
	site.Dir = filepath.Join(m.root, "var", "lib", "warren")
	site.CAFile, site.Config = filepath.Join(site.Dir, "ca.pem"), filepath.Join(site.Dir, "config")
	s := newService(m, site)
	s.set("HTTP_PORT", site.HTTPPort)
	s.set("HTTPS_PORT", site.HTTPSPort)
	s.set("TCP_PORTS", fmt.Sprintf("%d-%d", site.FirstTCPPort, site.LastTCPPort))
	s.set("RUNTIME", "none")
	return s
}

// newGateway prepares the unit for a gateway, whose control plane runs outside the machine.
func newGateway(t *testing.T) (*service, *rig.ControlPlane) {
	m := boot(t)
	cluster := must.Get(m.NewCluster(must.Get(m.StartEtcd(rig.EtcdOptions{}))(t).URL, rig.Options{}))(t)
	control := must.Get(cluster.AddControlPlane(rig.Options{}))(t)
	s := newService(m, cluster.Site)
	m.write("/etc/systemd/system/warrend.service.d/override.conf", "[Service]\nExecStart=\nExecStart=/usr/local/bin/warrend dataplane")
	s.set("CONTROL_PLANE", control.Addr)
	s.set("JOIN_TOKEN", cluster.JoinToken)
	s.set("MESH_PORT", must.Get(m.Ports(1))(t))
	s.set("DRAIN_DELAY", "0s")
	return s, control
}

func newService(m *machine, site rig.Site) *service {
	s := &service{machine: m, cli: m.CLI(rig.Host{}, site.Config)}
	s.gateway = &rig.Gateway{Server: &rig.Server{}, Site: site, IP: "127.0.0.1"}
	s.setAdminPort(must.Get(m.Ports(1))(m.t))
	s.set("BIND", "127.0.0.1")
	// A crash costs the tests less time.
	m.write("/etc/systemd/system/warrend.service.d/crash.conf", "[Unit]\nStartLimitIntervalSec=0\n[Service]\nRestartSec=500ms")
	return s
}

// set gives a flag a value from the next start on.
func (s *service) set(name string, value any) {
	s.settings = append(s.settings, fmt.Sprintf("WARREN_%s=%v", name, value))
	s.write("/etc/warren/warrend.env", strings.Join(s.settings, "\n"))
}

func (s *service) setAdminPort(port int) {
	s.gateway.Admin = rig.Loopback(port)
	s.set("ADMIN_PORT", port)
}

func (s *service) restart() {
	s.t.Helper()
	s.systemctl("daemon-reload")
	s.systemctl("restart", "warrend")
	s.waitReady()
}

func (s *service) waitReady() {
	s.t.Helper()
	rigtest.Eventually(s.t, func() error {
		_, err := s.gateway.AdminGet("/readyz")
		return err
	})
}

// expose connects a workload that answers "hello" as an HTTP service and as the given TCP services.
func (s *service) expose(name string, tcp ...rig.Service) rig.RDEAgent {
	s.t.Helper()
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	s.t.Cleanup(backend.Close)
	port := backend.Listener.Addr().(*net.TCPAddr).Port
	services := []rig.Service{{Name: "web", Port: port, Protocol: "HTTP", Access: "public"}}
	for _, service := range tcp {
		service.Port, service.Protocol, service.Access = port, "TCP", "public"
		services = append(services, service)
	}
	must.Do(s.t, s.cli.Apply(rig.Manifest(name, "alice", services...)))
	must.Get(s.Connect(s.gateway.Agent(must.Get(s.cli.Token("agent", name))(s.t))))(s.t)
	return must.Get(s.cli.WaitPhase(name, "Ready"))(s.t)
}

// get fetches a URL from the gateway on a new connection, and expects the workload's answer.
func (s *service) get(url string) error {
	config, err := s.gateway.TLS()
	if err != nil {
		return err
	}
	client := http.Client{Timeout: rig.Timeout, Transport: &http.Transport{DialContext: s.gateway.DialContext, TLSClientConfig: config, DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if string(body) != "hello" {
		return errors.Join(fmt.Errorf("%s: %s: %s", url, response.Status, body), err)
	}
	return err
}

// serveThrough runs action while new connections keep coming to each of a workload's ports.
// All of them must be served.
func (s *service) serveThrough(what string, w rig.RDEAgent, action func()) {
	s.t.Helper()
	checks := []func() error{
		func() error { return s.get(w.Service("web").URL) },
		func() error { return s.get(w.Service("web").HTTPSURL) },
		func() error { return s.get(tcpURL(w, "tcp")) },
	}
	ctx, stop := context.WithCancel(s.t.Context())
	var clients sync.WaitGroup
	var served atomic.Int64
	for _, check := range checks {
		for range 4 {
			clients.Go(func() {
				for ctx.Err() == nil {
					if err := check(); err != nil {
						s.t.Errorf("during %s: %v", what, err)
						return
					}
					served.Add(1)
					time.Sleep(10 * time.Millisecond)
				}
			})
		}
	}
	defer func() {
		stop()
		clients.Wait()
		s.t.Logf("%d connections were served during %s", served.Load(), what)
	}()
	action()
}

// serveAfterCrash kills warrend, and connects to each port and to the API while it is gone.
func (s *service) serveAfterCrash(w rig.RDEAgent, meanwhile func()) {
	s.t.Helper()
	crashed := s.systemctl("show", "--value", "--property", "MainPID", "warrend")
	s.systemctl("kill", "--signal=KILL", "warrend")
	rigtest.Eventually(s.t, func() error {
		if s.systemctl("show", "--value", "--property", "MainPID", "warrend") == crashed {
			return errors.New("warrend still runs")
		}
		return nil
	})
	var clients sync.WaitGroup
	defer clients.Wait()
	for _, url := range []string{w.Service("web").URL, w.Service("web").HTTPSURL, tcpURL(w, "tcp")} {
		clients.Go(func() {
			if err := s.get(url); err != nil {
				s.t.Errorf("after a crash: %v", err)
			}
		})
	}
	meanwhile()
	must.Get(s.cli.Output("token", "user", "bob"))(s.t)
}

func tcpURL(w rig.RDEAgent, service string) string {
	return "http://" + rig.Loopback(w.Service(service).Port)
}

func expectRefused(address string) error {
	conn, err := net.Dial("tcp", address)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil
	} else if err == nil {
		conn.Close()
	}
	return errors.Join(fmt.Errorf("%s does not refuse connections", address), err)
}

func (s *service) expectClosed(ports ...int) {
	s.t.Helper()
	for _, port := range ports {
		rigtest.Eventually(s.t, func() error { return expectRefused(rig.Loopback(port)) })
	}
}
