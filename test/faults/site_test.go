//go:build e2e && linux

package faults

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/exchange"
)

// A site is an installation as its users and workloads see it.
type site struct {
	rig.Site
	lab *netlab.Lab
	rig *rig.Rig
	// server is the URL for agents and the CLI.
	server string
	cli    rig.CLI
	tls    *tls.Config
	// client is where the load comes from.
	client *netlab.Host
	ledger exchange.Ledger
	// allowFrom goes into the services of later workloads.
	allowFrom []string
}

func newSite(t *testing.T, lab *netlab.Lab, r *rig.Rig) *site {
	s := &site{Site: must.Get(r.NewSite(0))(t), lab: lab, rig: r, client: must.Get(lab.AddHost())(t)}
	s.HTTPPort, s.HTTPSPort, s.FirstTCPPort, s.LastTCPPort = httpPort, httpsPort, 2000, 2999
	s.cli = r.CLI(s.client.Host, s.Config)
	return s
}

// open waits until the servers can be used.
func (s *site) open(t *testing.T) {
	s.tls = must.Get(s.TLS())(t)
	eventually(t, "the API", func() error { _, err := s.cli.Output("get"); return err })
}

// Every workload has these services, on the same ports of its own loopback.
var services = []rig.Service{
	{Name: "web", Port: 3000, Protocol: "HTTP", Access: "public"},
	{Name: "api", Port: 3001, Protocol: "HTTP", Access: "public"},
	{Name: "echo", Port: 3002, Protocol: "TCP"},
	{Name: "bulk", Port: 3003, Protocol: "TCP"},
}

type workload struct {
	name, transport, token string
	host                   *netlab.Host
	status                 rig.RDEAgent
	agent                  *rig.Process
	agentFlags             []string
	// ttl is set for a workload whose services are behind a supervised command.
	ttl time.Duration
}

// addWorkload starts the backends, but not the agent. It keeps trying while the
// API is away.
func (s *site) addWorkload(t *testing.T, name string, host *netlab.Host, transport string) *workload {
	t.Helper()
	return s.declare(t, &workload{name: name, transport: transport, host: host})
}

func (s *site) declare(t *testing.T, w *workload) *workload {
	t.Helper()
	manifest := rig.RDEAgent{APIVersion: "frp.byai.io/v1beta1", Kind: "RDEAgent", Metadata: rig.Metadata{Name: w.name}, Spec: rig.Spec{Owner: "alice"}}
	for _, service := range services {
		service.AllowFrom = s.allowFrom
		manifest.Spec.Services = append(manifest.Spec.Services, service)
		if w.ttl > 0 {
			manifest.Spec.TTL = w.ttl.String()
			service.Port += backendPortOffset
		}

		b, l := exchange.Backend{Name: w.name + "/" + service.Name, Ledger: &s.ledger}, must.Get(w.host.Listen(rig.Loopback(service.Port)))(t)
		var running sync.WaitGroup
		server := &http.Server{Handler: b, ReadHeaderTimeout: rig.Timeout}
		if service.Protocol == "TCP" {
			running.Go(func() { b.ServeTCP(l) })
		} else {
			running.Go(func() { _ = server.Serve(l) })
		}
		t.Cleanup(func() { l.Close(); server.Close(); running.Wait() })
	}
	t.Cleanup(func() {
		if w.agent != nil {
			w.agent.Kill()
		}
	})

	eventually(t, "the API to take "+w.name, func() (err error) {
		if err = s.cli.Apply(string(must.Get(json.Marshal(manifest))(t))); err == nil {
			w.token, err = s.cli.Token("agent", w.name)
		}
		return err
	})
	w.status = must.Get(s.cli.Wait(w.name, func(a rig.RDEAgent) bool { return a.Observed() && a.Service("bulk").Port != 0 }))(t)
	return w
}

// restartAgent stops the workload's agent if that runs, and connects another.
func (s *site) restartAgent(t *testing.T, w *workload) {
	t.Helper()
	if w.agent != nil && w.agent.Alive() == nil {
		terminate(t, w.agent)
		awaitExit(t, w.agent)
	}
	w.agent = must.Get(s.rig.Connect(rig.Agent{
		Host: w.host.Host, Server: s.server, Token: w.token, CAFile: s.CAFile, Transport: w.transport, Flags: w.agentFlags,
	}))(t)
	w.agent.Name = "agent of " + w.name
}

func (w *workload) connections() []string { return w.agent.Lines("connected", "transport=") }

var gatewayField = regexp.MustCompile(`gateway=(\S+)`)

// holder returns the name of the gateway that the agent last connected to.
func (w *workload) holder() string {
	lines := w.connections()
	return gatewayField.FindStringSubmatch(lines[len(lines)-1])[1]
}

// url returns an HTTP service's address. Its host is never looked up.
func (w *workload) url(service string, secure bool) string {
	u := url.URL{Scheme: "http", Host: fmt.Sprintf("%s--user-alice-%s.localhost:%d", service, w.name, httpPort)}
	if secure {
		u.Scheme, u.Host = "https", fmt.Sprintf("%s:%d", u.Hostname(), httpsPort)
	}
	return u.String()
}

func terminate(t *testing.T, p *rig.Process) {
	t.Helper()
	must.Do(t, p.Signal(syscall.SIGTERM))
}

func awaitExit(t *testing.T, p *rig.Process) {
	t.Helper()
	if code := must.Get(p.Wait())(t); code != 0 {
		t.Errorf("%s ended with code %d", p.Name, code)
	}
}
