package core

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

var (
	controllerDir   string
	buildController = sync.OnceValue(func() error { return rig.Compile(controllerDir, "test/core/controller") })
)

func TestMain(m *testing.M) {
	var err error
	if controllerDir, err = os.MkdirTemp("", "warren-controller-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(controllerDir)
	rigtest.Main(m)
}

// A site is `warrend up`, and its users.
type site struct {
	*testing.T
	rig *rig.Rig
	*rig.Installation
	client            *http.Client
	url               string
	admin, alice, bob user
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) eventually(check func() error) {
	s.Helper()
	s.must(rig.Poll(rig.Timeout, check))
}

func newSite(t *testing.T) *site {
	s := &site{T: t, rig: rigtest.New(t)}
	var err error
	s.Installation, err = s.rig.Up(rig.Options{})
	s.must(err)
	transport, err := s.Transport()
	s.must(err)
	transport.MaxIdleConnsPerHost = 100
	s.client, s.url = &http.Client{Transport: transport, Timeout: rig.Timeout}, fmt.Sprint("https://localhost:", s.HTTPSPort)
	s.admin, s.alice, s.bob = s.user("root", "--admin"), s.user("alice"), s.user("bob@example.com")
	return s
}

type user struct {
	*site
	token string
}

func (s *site) user(args ...string) user {
	token, err := s.CLI.Token(append([]string{"user"}, args...)...)
	s.must(err)
	return user{s, token}
}

// warren runs a command and checks that it prints everything in want. The command must succeed,
// unless want contains "error: ".
func (u user) warren(line, stdin string, want ...string) string {
	u.Helper()
	command := u.CLI.Command(append(strings.Fields(line), "--token", u.token)...)
	command.Stdin = stdin
	result, err := u.rig.Run(command)
	u.must(err)
	output := result.Stdout + result.Stderr
	if (result.Code != 0) != slices.Contains(want, "error: ") || slices.ContainsFunc(want, func(text string) bool { return !strings.Contains(output, text) }) {
		u.Fatalf("warren %s: exit code %d, and not all of %q in:\n%s", line, result.Code, want, output)
	}
	return result.Stdout
}

type reply struct {
	status int
	header http.Header
	text   string
}

func (r reply) into(value any) { _ = json.Unmarshal([]byte(r.text), value) }

// try takes a whole URL, or a path to which it adds the test provider's version if it has none.
func (u user) try(method, path, body string, header ...string) (reply, error) {
	if !strings.Contains(path, "?") {
		path += "?api-version=" + version
	}
	request, err := http.NewRequestWithContext(u.Context(), method, u.url+strings.TrimPrefix(path, u.url), strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	request.Header.Set("Authorization", "Bearer "+u.token)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := u.client.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(text)}, err
}

// want takes a status, and after a space each text that the body must have.
func (u user) want(want, method, path, body string, header ...string) reply {
	u.Helper()
	r, err := u.try(method, path, body, header...)
	u.must(cmp.Or(err, r.has(want)))
	return r
}

func (r reply) has(want string) error {
	words := strings.Fields(want)
	if fmt.Sprint(r.status) != words[0] || slices.ContainsFunc(words[1:], func(text string) bool { return !strings.Contains(r.text, text) }) {
		return fmt.Errorf("got %d %.700s, want %s", r.status, r.text, want)
	}
	return nil
}

// await asks until the answer is as wanted.
func (u user) await(want, path string) {
	u.Helper()
	u.eventually(func() error {
		r, err := u.try(http.MethodGet, path, "")
		return cmp.Or(err, r.has(want))
	})
}

func (r reply) operation() string { return r.header.Get(restapi.OperationHeader) }

const version = "2027-01-01"

func path(namespace, kind, name string) string {
	return restapi.ResourcePath("default", "default", namespace+"/"+kind, name)
}

// A provider is a registered namespace, and what its replicas share.
type provider struct {
	*site
	namespace, dir string
	// port is the registered one.
	port  int
	flags []string
	env   []string
}

// newProvider starts no replica yet. Its store is an etcd of its own, unless kubeconfig is set.
func (s *site) newProvider(namespace, kubeconfig string) *provider {
	s.must(buildController())
	p := &provider{site: s, namespace: namespace, dir: s.TempDir(), port: s.ports(), env: []string{"KUBECONFIG=" + kubeconfig}}
	s.admin.warren("apply -f -", fmt.Sprintf("apiVersion: frp.byai.io/v1beta1\nkind: ResourceProvider\nmetadata: {name: %s}\nspec: {address: %q}", namespace, rig.Loopback(p.port)),
		"provider/"+namespace+" created")
	token, err := s.rig.WriteFile("token", []byte(s.admin.warren("token provider "+namespace, "")))
	s.must(err)
	p.flags = []string{"core", "--provider", namespace, "--provider-token-file", token, "--admin-port", "0"}
	if kubeconfig == "" {
		etcd, err := s.rig.StartEtcd(rig.EtcdOptions{})
		s.must(err)
		p.flags = append(p.flags, "--etcd-endpoints", etcd.URL)
	}
	return p
}

func (s *site) ports() int {
	port, err := s.rig.Ports(1)
	s.must(err)
	return port
}

// A replica is a sidecar and its controller.
type replica struct {
	sockets             string
	sidecar, controller *restartable
}

type restartable struct {
	*rig.Process
	rig     *rig.Rig
	command rig.Command
}

// restart kills the process with SIGKILL if it is still running, and starts it again.
func (r *restartable) restart() (err error) {
	if r.Process != nil {
		r.Kill()
	}
	r.Process, err = r.rig.Start(r.command)
	return err
}

func (p *provider) start(port int, subscriptions []string, flags ...string) replica {
	sockets, err := os.MkdirTemp(p.rig.Dir, "")
	p.must(err)
	r := replica{
		sockets,
		&restartable{rig: p.rig, command: rig.Command{Program: "warrend", Env: p.env, Args: slices.Concat(p.flags, flags, []string{"--socket-dir", sockets, "--port", fmt.Sprint(port)})}},
		&restartable{rig: p.rig, command: rig.Command{Program: filepath.Join(controllerDir, "controller"), Args: append([]string{sockets, p.dir}, subscriptions...)}},
	}
	p.must(cmp.Or(r.controller.restart(), r.sidecar.restart()))
	return r
}

func (p *provider) awaitReady() {
	p.Helper()
	p.admin.await(`200 "ready":true`, restapi.ProvidersPath+"/"+p.namespace+"?api-version="+restapi.Version)
}

// serve returns a provider with one replica, which is ready.
func (s *site) serve(namespace string, subscriptions ...string) (*provider, replica) {
	p := s.newProvider(namespace, "")
	r := p.start(p.port, subscriptions, "--lease", "5s")
	p.awaitReady()
	return p, r
}

// journal returns the controllers' lines that start with a text. It leaves out a
// notification's ID, and one that is repeated.
func (p *provider) journal(prefix string) (lines []string) {
	seen := map[string]bool{}
	text, _ := os.ReadFile(filepath.Join(p.dir, "journal")) // It may not be there yet.
	for line := range strings.Lines(string(text)) {
		if line, id, _ := strings.Cut(line, " #"); strings.HasPrefix(line, prefix) && (id == "" || !seen[id]) {
			seen[id] = true
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

func (p *provider) awaitJournal(prefix string, want ...string) {
	p.Helper()
	p.eventually(func() error {
		if got := p.journal(prefix); !slices.Equal(got, want) {
			return fmt.Errorf("the journal has %q, want %q", got, want)
		}
		return nil
	})
}
