package test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const proxyPassword = "p@ss:w/rd"

// A connectProxy is a company's proxy that leads to one server only.
type connectProxy struct {
	port    int
	tunnels atomic.Int64
}

func newConnectProxy(t *testing.T, host, addr string) *connectProxy {
	t.Helper()
	p := new(connectProxy)
	p.port = serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("alice:"+proxyPassword)) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		if r.Method != http.MethodConnect || r.Host != host {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		server, err := net.Dial("tcp", addr)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		p.tunnels.Add(1)
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			defer server.Close()
			_, _ = io.Copy(server, client)
		}()
		_, _ = io.Copy(client, server)
	})
	return p
}

func (p *connectProxy) variable(password string) string {
	return "HTTPS_PROXY=" + (&url.URL{Scheme: "http", User: url.UserPassword("alice", password), Host: rig.Loopback(p.port)}).String()
}

func TestAgentAndCommandUseHTTPSProxy(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	site, err := r.NewSite(1)
	must.Do(t, err)
	// Proxy variables never apply to plain "localhost".
	host := fmt.Sprint("warren.localhost:", site.HTTPSPort)
	in := upWith(t, r, rig.Options{Site: site, Flags: []string{"--domain", "ws.localhost", "--public-url", "https://" + host}})
	w := in.declare(echoService(t))
	proxy := newConnectProxy(t, host, in.entry.Addr(site.HTTPSPort))
	commands := func(env ...string) (rig.Agent, rig.Command) {
		get := in.cli.Command("get", w.name, "--server", "https://"+host)
		get.Env = slices.Concat(get.Env, env)
		return rig.Agent{Server: "wss://" + host, Token: w.agentToken, CAFile: site.CAFile, Transport: "auto", Env: env}, get
	}

	for _, c := range []struct {
		noProxy string
		proxied bool
	}{{"", true}, {"other.localhost", true}, {"other.localhost, warren.localhost", false}, {".localhost", false}} {
		agent, get := commands(proxy.variable(proxyPassword), "NO_PROXY="+c.noProxy)
		proxy.tunnels.Store(0)
		_, err := r.Output(get)
		must.Do(t, err)
		rigtest.Expect(t, "the CLI's use of the proxy with NO_PROXY="+c.noProxy, proxy.tunnels.Swap(0) > 0, c.proxied)

		w.connect(agent)
		dialEcho(t, w.addr("echo"))
		rigtest.Expect(t, "the agent's use of the proxy with NO_PROXY="+c.noProxy, proxy.tunnels.Load() > 0, c.proxied)
		in.stop(w.agent)
	}

	agent, get := commands(proxy.variable("mistaken"))
	refused(t, r, get, "proxy", "407")
	p := in.start(agent.Command())
	must.Do(t, p.WaitLog("cannot connect", "proxy", "password"))
	rigtest.Expect(t, "the lines with the password", len(p.Lines("mistaken")), 0)
}
