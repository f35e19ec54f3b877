package developer

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestDoctor(t *testing.T) {
	t.Parallel()
	s := up(t)
	port := s.serve(echo)
	s.workload("studio", tcp("echo", port), rig.Service{Name: "web", Port: port, Protocol: "HTTP"})
	s.workload("broken", tcp("down", s.port()))
	must.Do(t, s.admin.Apply(rig.Manifest("absent", "alice", tcp("echo", port))))
	for name, service := range map[string]string{"studio": "web", "broken": "down"} {
		_, err := s.admin.Wait(name, func(a rig.RDEAgent) bool { return a.Service(service).State != "" })
		must.Do(t, err)
	}
	alice := s.developer("alice")

	var checks []string
	for _, match := range regexp.MustCompile(`(?m)^ok +(\w+)`).FindAllStringSubmatch(s.output(alice.Command("doctor", "studio")), -1) {
		checks = append(checks, match[1])
	}
	rigtest.Expect(t, "the checks", strings.Join(checks, " "), "config DNS TLS WebSocket login workloads wildcard agent service service")

	s.expectFailure(alice.Command("doctor"), "FAIL  agent      absent", "warren token agent absent", "FAIL  service    nothing listens for broken/down", "2 of")
	s.expectFailure(alice.Command("doctor", "nothing"), "FAIL  workloads")
	s.expectFailure(alice.Command("doctor", "--token", "wrong"), "FAIL  login", "warren login")
	s.expectFailure(alice.Command("doctor", "--config", filepath.Join(t.TempDir(), "none")), "FAIL  config")

	at := func(server string) rig.Command {
		return rig.Command{Program: "warren", Args: []string{"doctor", "studio", "--server", server, "--token", alice.token}}
	}
	s.expectFailure(at(s.server), "FAIL  TLS", "--ca-file")
	s.expectFailure(at("https://"+rig.Loopback(s.port())), "FAIL  TLS", "refused")
	// No resolver is asked for a name with an empty label.
	s.expectFailure(at("https://warren..invalid"), "FAIL  DNS", "VPN")

	gateway := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.userGateway.Addr(s.userGateway.HTTPPort)})
	noWebSockets := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Upgrade")
		gateway.ServeHTTP(w, r)
	}))
	defer noWebSockets.Close()
	s.expectFailure(at(noWebSockets.URL), "FAIL  WebSocket", "Upgrade", "ok    login")
}

func TestDoctorFindsAStrayWildcard(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	s := up(t, "--public-url", fmt.Sprint("http://localhost:", other.Listener.Addr().(*net.TCPAddr).Port))
	config, err := clientconfig.Load(s.userGateway.Config)
	must.Do(t, err)
	config.Server = s.server
	must.Do(t, clientconfig.Write(s.userGateway.Config, config))
	s.workload("studio", rig.Service{Name: "web", Port: s.serve(echo), Protocol: "HTTP"})
	s.expectFailure(s.developer("alice").Command("doctor"), "FAIL  wildcard", "not answered by a gateway", "*.localhost")
}

func TestOpen(t *testing.T) {
	t.Parallel()
	s := up(t)
	must.Do(t, s.admin.Apply(rig.Manifest("studio", "alice",
		tcp("ssh", 22), rig.Service{Name: "files", Port: 3000, Protocol: "HTTP"}, rig.Service{Name: "coder", Port: 8080, Protocol: "HTTP"})))
	studio, err := s.admin.Wait("studio", rig.RDEAgent.Observed)
	must.Do(t, err)
	alice := s.developer("alice")

	result := s.run(alice.Command("open"))
	rigtest.Expect(t, "the exit status with no browser", result.Code, 0)
	expectContains(t, result.Stdout, fmt.Sprint("http://localhost:", s.userGateway.HTTPPort))
	expectContains(t, result.Stderr, "yourself")
	rigtest.Expect(t, "a service's address", s.output(alice.Command("open", "studio/files")), studio.Service("files").URL+"\n")
	s.expectFailure(alice.Command("open", "studio/ssh"), "no HTTP service named ssh")

	browser := filepath.Join(t.TempDir(), "browser")
	write(t, browser, `echo "$1" >"$0.part" && mv "$0.part" "$0.opened"`)
	open := alice.Command("open", "studio")
	open.Env = append(open.Env, "BROWSER=sh "+browser)
	s.output(open)
	must.Do(t, rig.Poll(rig.Timeout, func() error {
		_, err := filepath.EvalSymlinks(browser + ".opened")
		return err
	}))
	rigtest.Expect(t, "what the browser opened", read(t, browser+".opened"), studio.Service("coder").URL+"\n")
}
