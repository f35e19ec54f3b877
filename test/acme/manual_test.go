//go:build e2e && linux

package acme

import (
	"fmt"
	"html"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// hostResolving returns a host on which the given names resolve to 127.0.0.1.
func hostResolving(t *testing.T, r *rig.Rig, names ...string) rig.Host {
	hosts := must.Get(r.WriteFile("hosts", fmt.Appendln(nil, "127.0.0.1 localhost", strings.Join(names, " "))))(t)
	return rig.Host{Prefix: []string{rigtest.Need(t, "unshare"), "--mount", "sh", "-c", `mount --bind "$0" /etc/hosts && exec "$@"`, hosts}}
}

// These are the commands of docs/guides/server.md, with no port or address in any.
func TestManual(t *testing.T) {
	r := newRig(t)
	ca := newPebble(t, r, 443)
	ca.start()
	server := must.Get(r.Start(rig.Command{Program: "warrend", Args: append([]string{"up"}, ca.flags()...)}))(t)
	must.Do(t, server.WaitLog("Warren is ready", "url=https://"+domain+" "))
	if conn, err := net.Dial("tcp", "127.0.0.1:8080"); err == nil {
		conn.Close()
		t.Error("the port for plain HTTP is open")
	}

	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "hello ", html.EscapeString(r.Host)) }))
	defer app.Close()
	port := app.Listener.Addr().(*net.TCPAddr).Port
	admin := r.CLI(rig.Host{}, "") // It finds ~/.warren, and needs neither DNS nor the CA.
	must.Do(t, admin.Apply(rig.Manifest("studio", "alice",
		rig.Service{Name: "web", Port: port, Protocol: "HTTP"},
		rig.Service{Name: "ui", Port: port, Protocol: "HTTP"},
		rig.Service{Name: "ssh", Port: port, Protocol: "TCP", ExternalPort: 2222})))
	studio := must.Get(admin.Wait("studio", rig.RDEAgent.Observed))(t)
	hosts := map[string]string{"web": hostOf("studio"), "ui": "ui.user-alice-studio." + domain}
	for service, host := range hosts {
		rigtest.Expect(t, "the URL", studio.Service(service).URL, "https://"+host)
		must.Do(t, server.WaitLog("got a certificate", "host="+host))
	}
	must.Do(t, server.WaitLog("got a certificate", "host="+domain))
	if out := must.Get(admin.Output("describe", "studio"))(t); !strings.Contains(out, domain+":2222") {
		t.Errorf("the TCP service's address is not on the domain:\n%s", out)
	}

	// Another machine has the names in DNS, the CA among its system's roots, and nothing of Warren's.
	elsewhere, root := hostResolving(t, r, domain, hosts["web"], hosts["ui"]), must.Get(r.WriteFile("root.pem", ca.root))(t)
	env := []string{"SSL_CERT_FILE=" + root, "CURL_CA_BUNDLE=" + root, "HOME=" + t.TempDir()}
	run := func(want, program string, args ...string) {
		t.Helper()
		rigtest.Eventually(t, func() error {
			out, err := r.Output(rig.Command{Host: elsewhere, Program: program, Args: args, Env: env})
			if err == nil && !strings.Contains(out, want) {
				return fmt.Errorf("%s %q printed %q, without %q", program, args, out, want)
			}
			return err
		})
	}
	curl, alice := rigtest.Need(t, "curl"), must.Get(admin.Token("user", "alice"))(t)
	run("<title>", curl, "-sSL", "-H", "Accept: text/html", "https://"+domain)
	run("studio", "warren", "--server", "https://"+domain, "--token", alice, "get")
	for _, transport := range []string{"websocket", "quic"} {
		token := must.Get(admin.Token("agent", "studio"))(t)
		agent := must.Get(r.Connect(rig.Agent{Host: elsewhere, Server: "wss://" + domain, Token: token, Transport: transport, Env: env}))(t)
		must.Do(t, agent.WaitLog("connected", "transport="+transport))
		for _, host := range hosts {
			run("hello "+host, curl, "-sS", "-H", "Warren-Token: "+alice, "https://"+host)
			run("status 401", curl, "-sS", "-w", "status %{http_code}", "https://"+host)
		}
		agent.Kill()
	}
	rigtest.Expect(t, "orders", ca.orders(), 3)
	rigtest.Expect(t, "warnings", strings.Join(server.Lines("WARN", "CA"), "\n"), "")
}
