package test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// callerTokens has a token for each kind of caller, in the order of the columns of
// testdata/routes.txt.
type callerTokens [7]string

// statuses lists the HTTP status that each caller gets.
func (c callerTokens) statuses(t *testing.T, try func(token string) reply) string {
	t.Helper()
	var got []string
	for _, token := range c {
		answer := try(token)
		must.Do(t, answer.err)
		got = append(got, fmt.Sprint(answer.StatusCode))
	}
	return strings.Join(got, " ")
}

// callerTokens leaves the last token for the caller to revoke.
func (in *install) callerTokens(agentToken string) callerTokens {
	revoked := in.token("user", "alice", "--admin")
	return callerTokens{"", in.token("user", "carol"), in.token("user", "bob"), in.token("user", "alice"), in.token("user", "root", "--admin"), agentToken, revoked}
}

func TestWhoMayDoWhat(t *testing.T) {
	t.Parallel()
	for name, present := range map[string]func(token string) http.Header{
		"token": func(token string) http.Header { return header("Authorization", "Bearer "+token) },
		"cookie": func(token string) http.Header {
			return header("Cookie", "__Host-warren_session="+token, "X-Warren-Console", "1")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			apiRoutes(t, up(t), present)
		})
	}
}

func apiRoutes(t *testing.T, in *install, present func(token string) http.Header) {
	const core = "/providers/Warren.Core"
	expand := []string{"GROUP", "/subscriptions/default/resourceGroups/default" + core, "TEAM", "/subscriptions/default" + core, "CORE", core}
	client := in.client()
	send := func(token, method, target, body string) reply {
		target, query, _ := strings.Cut(strings.NewReplacer(expand...).Replace(target), "?")
		req, err := http.NewRequestWithContext(t.Context(), method,
			"https://"+in.entry.Addr(in.entry.HTTPSPort)+target+"?api-version=2026-12-01&"+query, strings.NewReader(body))
		must.Do(t, err)
		req.Header = present(token)
		return read(client.Do(req))
	}
	template, err := os.ReadFile("../deploy/templates/machine.yaml")
	must.Do(t, err)
	must.Do(t, in.cli.Apply(string(template)))
	owner := in.token("user", "alice")
	created := send(owner, http.MethodPut, "GROUP/workspaces/studio", `{"properties":{"template":"machine","services":{"web":{"sharedWith":["bob"]}}}}`)
	must.Do(t, created.hasStatus(http.StatusCreated))
	operation, err := url.Parse(created.Header.Get("Azure-AsyncOperation"))
	must.Do(t, err)
	rigtest.Eventually(t, func() error {
		return equal("its having succeeded", strings.Contains(send(owner, http.MethodGet, operation.Path, "").body, "Succeeded"), true)
	})
	expand = append(expand, "OPERATION", operation.Path[strings.LastIndex(operation.Path, "/")+1:])

	everyone := in.callerTokens(in.token("agent", "ws-alice-studio"))
	in.warren("token", "revoke", everyone[6])
	for _, list := range []string{"TEAM/rdeAgents", "TEAM/workspaces", "CORE/workloads"} {
		for i, sees := range map[int]bool{1: false, 2: list == "CORE/workloads", 3: true} {
			rigtest.Expect(t, fmt.Sprintf("caller %d's seeing it in %s", i, list), strings.Contains(send(everyone[i], http.MethodGet, list, "").body, "studio"), sees)
		}
	}
	table, err := os.ReadFile("testdata/routes.txt")
	must.Do(t, err)
	for row := range strings.Lines(string(table)) {
		if fields := strings.Fields(row); len(fields) > 0 && fields[0] != "#" {
			method, target, body := fields[7], fields[8], strings.Join(fields[9:], " ")
			got := everyone.statuses(t, func(token string) reply { return send(token, method, target, body) })
			rigtest.Expect(t, method+" "+target, got, strings.Join(fields[:7], " "))
		}
	}
}

func TestWhoMayReachWhat(t *testing.T) {
	t.Parallel()
	in, web, echo := up(t), serveText(t, "in"), serveTCP(t, echoBack)
	levels := map[string]string{
		"owner":         "401 403 403 OK OK 401 401",
		"shared":        "401 403 OK OK OK 401 401",
		"authenticated": "401 OK OK OK OK 401 401",
		"public":        "OK OK OK OK OK OK OK",
	}
	var services []rig.Service
	for level := range levels {
		s := rig.Service{Name: level, Port: web, Protocol: "HTTP", Access: level}
		if level == "shared" {
			s.Access, s.SharedWith = "owner", []string{"bob"}
		}
		services = append(services, s)
		s.Name, s.Port, s.Protocol = level+"-tcp", echo, "TCP"
		services = append(services, s)
	}
	w := in.expose(services...)
	everyone, public := in.callerTokens(w.agentToken), fmt.Sprint("http://localhost:", in.entry.HTTPPort)
	browsers := map[string]*userAgent{}
	for _, token := range everyone {
		browsers[token] = in.userAgent()
		must.Do(t, browsers[token].submit(public+"/auth/login", url.Values{"token": {token}}).err)
	}
	must.Do(t, browsers[everyone[6]].open(w.url("owner")).hasBody("in"))
	in.warren("token", "revoke", everyone[6])
	upgrade := func(target, token string) reply {
		options := &websocket.DialOptions{HTTPClient: in.client(), HTTPHeader: header("Authorization", "Bearer "+token)}
		ws, resp, err := websocket.Dial(t.Context(), public+target, options) //nolint:bodyclose // The library owns it.
		if err == nil {
			_ = ws.CloseNow()
		} else if resp != nil {
			err = nil
		}
		return reply{Response: resp, err: err}
	}

	for level, want := range levels {
		for way, try := range map[string]func(string) reply{
			"Warren-Token": func(token string) reply { return in.get(w.url(level), "Warren-Token", token) },
			"a browser": func(token string) reply {
				browsers[token].open(w.url(level))
				return browsers[token].get(w.url(level))
			},
			"warren connect": func(token string) reply {
				return upgrade(tunnel.ConnectPath+"user-alice-"+w.name+"/"+level+"-tcp", token)
			},
		} {
			got := strings.NewReplacer("200", "OK", "101", "OK").Replace(everyone.statuses(t, try))
			rigtest.Expect(t, level+" by "+way, got, want)
		}
	}
	// These are the pages under /auth/ that depend on the caller's identity. All others are public.
	statuses := func(method, target, form string) string {
		return everyone.statuses(t, func(token string) reply {
			req, err := http.NewRequestWithContext(t.Context(), method, public+target, strings.NewReader(form+token))
			must.Do(t, err)
			req.Header = header("Content-Type", "application/x-www-form-urlencoded", "Cookie", "__Host-warren_session="+token)
			got := read(in.client().Do(req))
			if got.err == nil && strings.HasPrefix(got.Header.Get("Location"), "/auth/login") {
				got.StatusCode = http.StatusUnauthorized
			}
			return got
		})
	}
	start, err := url.Parse(in.get(w.url("owner"), "Upgrade-Insecure-Requests", "1").Header.Get("Location"))
	must.Do(t, err)
	rigtest.Expect(t, "a service's sign-in", statuses(http.MethodGet, start.RequestURI(), ""), "401 303 303 303 303 401 401")
	rigtest.Expect(t, "the device page", statuses(http.MethodGet, "/auth/device", ""), "401 200 200 200 200 401 401")
	rigtest.Expect(t, "signing in by token", statuses(http.MethodPost, "/auth/login", "token="), "401 303 303 303 303 401 401")
	rigtest.Expect(t, "an agent's tunnel", everyone.statuses(t, func(token string) reply { return upgrade("/ws", token) }), "401 401 401 401 401 101 401")
}
