package test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestAccessLevels(t *testing.T) { onPaths(t, accessLevels, websocketPath, meshPath) }

func accessLevels(t *testing.T, in *install) {
	port := serveText(t, "in")
	w := in.expose(
		privateHTTP("default", port),
		rig.Service{Name: "shared", Port: port, Protocol: "HTTP", Access: "owner", SharedWith: []string{"bob"}},
		rig.Service{Name: "authenticated", Port: port, Protocol: "HTTP", Access: "authenticated"},
		publicHTTP("public", port),
	)
	services := []string{"default", "shared", "authenticated", "public"}
	alice, carol := in.token("user", "alice"), in.token("user", "carol")
	claims, signature := alice[:strings.LastIndex(alice, ".")], carol[strings.LastIndex(carol, "."):]
	for _, c := range []struct {
		who, token string
		want       [4]int
	}{
		{"the owner", alice, [4]int{200, 200, 200, 200}},
		{"an administrator", in.token("user", "root", "--admin"), [4]int{200, 200, 200, 200}},
		{"a guest", in.token("user", "bob"), [4]int{403, 200, 200, 200}},
		{"another user", carol, [4]int{403, 403, 200, 200}},
		{"nobody", "", [4]int{401, 401, 401, 200}},
		{"nonsense", "nonsense", [4]int{401, 401, 401, 200}},
		{"a wrong signature", claims + signature, [4]int{401, 401, 401, 200}},
		{"the agent's token", w.agentToken, [4]int{401, 401, 401, 200}},
	} {
		for i, service := range services {
			if err := in.get(w.url(service), "Warren-Token", c.token).hasStatus(c.want[i]); err != nil {
				t.Errorf("%s at %s: %v", c.who, service, err)
			}
		}
	}

	// Authorization is the app's, and each request of a connection is checked.
	must.Do(t, in.get(w.url("default"), "Authorization", "Bearer "+alice).hasStatus(http.StatusUnauthorized))
	client := in.client()
	must.Do(t, fetch(t.Context(), client, w.url("default"), "Warren-Token", alice).hasStatus(http.StatusOK))
	must.Do(t, fetch(t.Context(), client, w.url("default")).hasStatus(http.StatusUnauthorized))

	brief := in.token("user", "alice", "--expires", "1s")
	rigtest.Eventually(t, func() error {
		return in.get(w.url("default"), "Warren-Token", brief).hasStatus(http.StatusUnauthorized)
	})
}

func TestTCPAccess(t *testing.T) {
	t.Parallel()
	in := up(t, "--default-tcp-access", "owner")
	public := tcpService("public", serveTCP(t, echoBack))
	public.Access = "public"
	w := in.expose(echoService(t), public)
	dialEcho(t, w.addr("public"))
	rigtest.Expect(t, "the port of a private service", w.status.Service("echo").Port, 0)

	addr, conn := w.addr("public"), dialEcho(t, w.addr("public"))
	public.Access = "authenticated"
	w.apply(public)
	must.Do(t, checkAborted("a connection from when it was public", conn))
	rigtest.Eventually(t, func() error { return checkRejected("", addr) })
}

func TestAllowFrom(t *testing.T) { onPaths(t, allowFrom, websocketPath) }

func allowFrom(t *testing.T, in *install) {
	const inside, outside = "127.0.0.9", "127.0.0.17"
	tcp, web := echoService(t), publicHTTP("web", serveText(t, "web"))
	tcp.AllowFrom = []string{"127.0.0.8/29"}
	web.AllowFrom = []string{"192.0.2.0/24", inside}
	w := in.expose(tcp, web)

	must.Do(t, fetch(t.Context(), in.clientFrom(inside), w.url("web")).hasBody("web"))
	must.Do(t, echoOnce(inside, w.addr("echo"), rig.Timeout))

	must.Do(t, checkRejected(outside, w.addr("echo")))
	for _, headers := range [][]string{nil, {"X-Forwarded-For", inside}, {"Warren-Token", in.token("user", "alice")}} {
		must.Do(t, fetch(t.Context(), in.clientFrom(outside), w.url("web"), headers...).hasStatus(http.StatusForbidden))
	}
}

func TestAPINeedsAToken(t *testing.T) {
	t.Parallel()
	in := up(t)
	w := in.declare(echoService(t))
	api := "https://" + in.entry.Addr(in.entry.HTTPSPort) +
		"/subscriptions/default/resourceGroups/default/providers/Warren.Core/rdeAgents/" + w.name + "?api-version=2026-12-01"
	must.Do(t, in.get(api).hasStatus(http.StatusUnauthorized))
	must.Do(t, in.get(api, "Authorization", "Bearer "+w.agentToken).hasStatus(http.StatusUnauthorized))
	alice := in.token("user", "alice")
	got := in.get(api, "Authorization", "Bearer "+alice)
	must.Do(t, got.hasStatus(http.StatusOK))
	mentions(t, got.body, w.name, `"properties"`)

	// An owner reads, and only an administrator writes.
	owner := in.as(alice)
	_, err := owner.Get(w.name)
	must.Do(t, err)
	refused(t, in.rig, owner.Command("delete", w.name), "administrator")
	refused(t, in.rig, owner.Command("token", "user", "alice", "--admin"), "administrator")
	refused(t, in.rig, in.as(in.token("user", "bob")).Command("get", w.name))
}

// as returns a CLI with another user's token.
func (in *install) as(token string) rig.CLI {
	in.t.Helper()
	config, err := os.ReadFile(in.entry.Config)
	must.Do(in.t, err)
	before, rest, _ := strings.Cut(string(config), "token: ")
	_, after, _ := strings.Cut(rest, "\n")
	return in.rig.CLI(rig.Host{}, writeFile(in.t, in.rig, "config", before+"token: "+token+"\n"+after))
}

func TestReverseProxyOpensNoServiceOfALoopbackServer(t *testing.T) {
	t.Parallel()
	in := up(t)
	w := in.expose(echoService(t))
	connect := func(headers string) reply {
		return in.raw("GET /connect/user-alice-" + w.name + "/echo HTTP/1.1\r\n" + headers +
			"\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
	}
	must.Do(t, connect("Host: localhost").hasStatus(http.StatusSwitchingProtocols))
	must.Do(t, connect("Host: dev.example.com").isRefusal(http.StatusUnauthorized, "no_token"))
	must.Do(t, connect("Host: localhost\r\nX-Forwarded-For: 192.0.2.1").isRefusal(http.StatusUnauthorized, "no_token"))
}
