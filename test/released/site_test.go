package released

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

var (
	releaseBin  = flag.String("write", "", "first write fixtures with the programs in this `directory`")
	releaseName = flag.String("release", "", "the `commit` of those programs, which names the fixtures' folder")
)

func TestMain(m *testing.M) { rigtest.Main(m) }

// The fixtures have these ports in them, so they can never change. They are below
// both the rig's ports and the ephemeral ones. A listener on lockPort makes the
// tests take turns, also with those of another process.
const (
	lockPort     = 19400
	httpPort     = 19401
	httpsPort    = 19402
	xdsPort      = 19403
	issuerPort   = 19404
	sidecarPort  = 19405
	appPort      = 19407
	secondPort   = 19408
	thirdPort    = 19409
	firstTCPPort = 19410
	lastTCPPort  = 19429
)

const (
	timeout = 15 * time.Second
	// tokenLifetime is the longest that Warren allows.
	tokenLifetime = 3650 * 24 * time.Hour

	core      = "/providers/Warren.Core"
	version   = "?api-version=2026-12-01"
	rdeAgents = "/subscriptions/default/resourceGroups/default" + core + "/rdeAgents/"
	blueGroup = "/subscriptions/blue/resourceGroups/blue" + core
	things    = "/subscriptions/default/resourceGroups/default/providers/" + providerName + "/things"
)

var publicURL = fmt.Sprint("https://localhost:", httpsPort)

// A record has what a release handed out and what it answered.
type record struct {
	Written time.Time `json:"written"`
	CA      string    `json:"ca"`
	// Users has tokens by user, and Agents by RDEAgent. The names of those
	// that must be refused start with "revoked".
	Users         map[string]string `json:"users"`
	Agents        map[string]string `json:"agents"`
	ProviderToken string            `json:"providerToken"`
	JoinToken     string            `json:"joinToken,omitempty"`
	LoginCookie   string            `json:"loginCookie"`
	// PendingOperation is the path of an operation that had not ended.
	PendingOperation string   `json:"pendingOperation"`
	Answers          []answer `json:"answers"`
}

// An answer is the body that a user got for a GET.
type answer struct {
	User string `json:"user"`
	Path string `json:"path"`
	Body any    `json:"body"`
}

// A site is an installation, with the apps and the identity provider around it.
type site struct {
	*testing.T
	record
	// dir has the fixtures.
	dir        string
	rig        *rig.Rig
	issuer     *issuer
	gateway    *rig.Gateway
	client     *http.Client
	kubernetes bool
	// writing is true while the programs are a release's.
	writing bool
}

func newSite(t *testing.T, dir string) *site {
	var lock net.Listener
	must.Do(t, rig.Poll(5*timeout, func() (err error) {
		lock, err = net.Listen("tcp", rig.Loopback(lockPort))
		return err
	}))
	t.Cleanup(func() { lock.Close() })
	for _, port := range []int{appPort, secondPort, thirdPort} {
		serve(t, port, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "app ", port) }))
	}
	return &site{T: t, dir: dir, issuer: startIssuer(t), rig: rigtest.New(t), kubernetes: filepath.Base(dir) == "kubernetes"}
}

// writeFixtures runs write with a release's programs, if -write names them.
func writeFixtures(t *testing.T, kind string, write func(*site)) {
	if *releaseBin == "" {
		return
	}
	if *releaseName == "" || must.Get(os.Hostname())(t) != "fixture" {
		t.Fatal("-write needs -release and the host name fixture; the package comment has the commands")
	}
	written := t.Run("write", func(t *testing.T) {
		s := newSite(t, filepath.Join("testdata", *releaseName, kind))
		s.writing, s.rig.Bin = true, must.Get(filepath.Abs(*releaseBin))(t)
		s.record = record{Written: time.Now().UTC().Truncate(time.Second), Users: map[string]string{}, Agents: map[string]string{}}
		must.Do(t, os.MkdirAll(s.dir, 0o750))
		write(s)
		s.saveJSON("record.json", s.record)
	})
	if !written {
		t.FailNow()
	}
}

// forEachRelease runs a subtest on each release's fixtures of a kind.
func forEachRelease(t *testing.T, kind, name string, test func(*site)) {
	dirs := must.Get(filepath.Glob(filepath.Join("testdata", "*", kind)))(t)
	if len(dirs) == 0 {
		t.Fatal("there are no fixtures for", kind)
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(filepath.Dir(dir))+"/"+name, func(t *testing.T) {
			s := newSite(t, dir)
			s.loadJSON("record.json", &s.record)
			if time.Since(s.Written) > tokenLifetime {
				t.Fatal("these tokens have expired; write the fixtures again with the same release, as the package comment says")
			}
			test(s)
		})
	}
}

func serve(t *testing.T, port int, handler http.Handler) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: timeout}
	listener := must.Get(rig.Listen(rig.Loopback(port)))(t)
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	t.Cleanup(func() { server.Close() })
}

func (s *site) load(name string) []byte { return must.Get(os.ReadFile(filepath.Join(s.dir, name)))(s) }

func (s *site) loadJSON(name string, value any) { must.Do(s, json.Unmarshal(s.load(name), value)) }

func (s *site) save(name string, data []byte) {
	must.Do(s, os.WriteFile(filepath.Join(s.dir, name), data, 0o600))
}

func (s *site) saveJSON(name string, value any) {
	s.save(name, append(must.Get(json.MarshalIndent(value, "", " "))(s), '\n'))
}

func (s *site) eventually(check func() error) {
	s.Helper()
	must.Do(s, rig.Poll(timeout, check))
}

// options has what a control plane is told, on one machine and on Kubernetes alike.
func (s *site) options(flags ...string) rig.Options {
	dir := filepath.Join(s.rig.Dir, "data")
	return rig.Options{
		Site: rig.Site{
			HTTPPort: httpPort, HTTPSPort: httpsPort, FirstTCPPort: firstTCPPort, LastTCPPort: lastTCPPort,
			Dir: dir, CAFile: filepath.Join(dir, "ca.pem"), Config: filepath.Join(dir, "config"),
		},
		Flags: append([]string{
			"--public-url", publicURL, "--login-lifetime", tokenLifetime.String(),
			"--oidc-issuer", issuerURL, "--oidc-client-id", clientID, "--oidc-allowed-groups", "staff", "--oidc-refresh", "1s",
		}, flags...),
	}
}

// useGateway makes the client, which trusts only the CA that the release made.
func (s *site) useGateway(gateway *rig.Gateway) {
	ca := string(must.Get(os.ReadFile(gateway.CAFile))(s))
	if s.writing {
		s.CA = ca
	}
	if ca != s.CA {
		s.Fatal("the installation has another CA")
	}
	s.gateway = gateway
	s.client = &http.Client{Transport: must.Get(gateway.Transport())(s), Timeout: timeout}
}

// stop shuts a program down cleanly.
func (s *site) stop(p *rig.Process) {
	must.Do(s, p.Signal(syscall.SIGTERM))
	must.Get(p.Wait())(s)
}

// warren runs the command as a user, or with "" as the administrator whose configuration warrend wrote.
func (s *site) warren(user, stdin string, args ...string) string {
	s.Helper()
	if user != "" {
		args = append(args, "--token", s.Users[user])
	}
	command := s.rig.CLI(rig.Host{}, s.gateway.Config).Command(args...)
	command.Stdin = stdin
	return strings.TrimSpace(must.Get(s.rig.Output(command))(s))
}

// agent describes an agent that may serve the apps' ports.
func (s *site) agent(token string, flags ...string) rig.Agent {
	agent := s.gateway.Agent(token)
	agent.Flags = append([]string{"--allow-ports", fmt.Sprintf("%d,%d,%d", appPort, secondPort, thirdPort)}, flags...)
	return agent
}

// connectAgents starts the agents that run while answers are recorded or compared.
func (s *site) connectAgents() {
	for _, name := range []string{"studio", "workspace"} {
		must.Get(s.rig.Connect(s.agent(s.Agents[name])))(s)
	}
}

// connectSleeper starts an agent with a command, which is what sleeps where there is
// no pod. A workload that was asleep wakes when its agent is started anew.
func (s *site) connectSleeper() {
	must.Get(s.rig.Connect(s.agent(s.Agents["sleeper"], "--", "sleep", "600")))(s)
}

type response struct {
	status int
	header http.Header
	body   string
	err    error
}

// expect fails unless the response has a status, and each text in its body.
func (r response) expect(status int, texts ...string) error {
	if r.err != nil {
		return r.err
	}
	if r.status != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(r.body, text) }) {
		return fmt.Errorf("got %d %.2000s, want %d with %q", r.status, r.body, status, texts)
	}
	return nil
}

// send takes headers as pairs of a name and a value.
func send(client *http.Client, method, url, body string, headers ...string) response {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return response{err: err}
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	resp, err := client.Do(request)
	if err != nil {
		return response{err: err}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return response{resp.StatusCode, resp.Header, string(text), err}
}

// call sends a user's request to the API.
func (s *site) call(user, method, path, body string) response {
	if !strings.Contains(path, "?") {
		path += version
	}
	return send(s.client, method, publicURL+path, body, "Authorization", "Bearer "+s.Users[user])
}

// await repeats a GET until it succeeds with each text in its body.
func (s *site) await(user, path string, texts ...string) {
	s.Helper()
	s.eventually(func() error { return s.call(user, http.MethodGet, path, "").expect(http.StatusOK, texts...) })
}

// createRDEAgent makes one with a public TCP service, and returns its port.
func (s *site) createRDEAgent(name string) int {
	s.warren("root", rig.Manifest(name, "alice", rig.Service{Name: "raw", Port: appPort, Protocol: "TCP", Access: "public"}), "apply", "-f", "-")
	cli := s.rig.CLI(rig.Host{}, s.gateway.Config)
	return must.Get(cli.Wait(name, func(a rig.RDEAgent) bool { return a.Service("raw").Port != 0 }))(s).Service("raw").Port
}

func appText(port int) string { return "app " + strconv.Itoa(port) }
