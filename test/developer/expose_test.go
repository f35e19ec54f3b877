package developer

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// get returns the status and body of a page, as a user sees it.
func (p *developer) get(url string) string {
	p.t.Helper()
	request := must.Get(http.NewRequestWithContext(p.t.Context(), http.MethodGet, url, nil))(p.t)
	request.Header.Set("Warren-Token", p.token)
	client := &http.Client{Transport: &http.Transport{DialContext: p.userGateway.DialContext, DisableKeepAlives: true}}
	response, err := client.Do(request)
	must.Do(p.t, err)
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", string(must.Get(io.ReadAll(response.Body))(p.t)))
}

func hello(conn *net.TCPConn) {
	_, _ = conn.Read(make([]byte, 4096))
	fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\nhello")
}

// expose starts the command, and returns once its links work.
func (p *developer) expose(args ...string) *rig.Process {
	p.t.Helper()
	process := p.start(p.Command(append([]string{"expose", "--name", "laptop"}, args...)...))
	must.Do(p.t, process.WaitLog("Ctrl-C"))
	return process
}

func interrupt(t *testing.T, p *rig.Process) {
	t.Helper()
	must.Do(t, p.Signal(os.Interrupt))
	rigtest.Expect(t, "the exit status after Ctrl-C", must.Get(p.Wait())(t), 0)
}

func TestExpose(t *testing.T) {
	t.Parallel()
	rigtest.Need(t, "ssh")
	s := up(t)
	alice, bob := s.developer("alice"), s.developer("bob")
	web, other, counter := fmt.Sprint(s.serve(hello)), fmt.Sprint(s.serve(hello)), fmt.Sprint(s.serve(count))

	// Only the flag opens a shell.
	withVariable := alice.Command("expose", "--name", "laptop", web)
	withVariable.Env = append(slices.Clone(withVariable.Env), "WARREN_SSH=true")
	first := alice.start(withVariable)
	must.Do(t, first.WaitLog("Ctrl-C"))
	link := regexp.MustCompile(`http://\S+`).FindString(first.Log())
	rigtest.Expect(t, "the owner's page", alice.get(link), "200 hello")
	expectContains(t, bob.get(link), "403 ")
	s.expectFailure(alice.Command("ssh", "laptop", "--", "true"), "--ssh")

	// Neither the server nor a stolen login can reach a port that the command does not list.
	s.output(alice.Command("share", "laptop", other))
	if page := alice.get(strings.Replace(link, "port-"+web, "port-"+other, 1)); strings.Contains(page, "hello") {
		t.Errorf("a port that was not listed answered: %s", page)
	}
	s.expectFailure(alice.Command("expose", "--name", "laptop", other), "is being served", "--name")
	s.output(alice.Command("share", "laptop", web, "--with", "bob"))
	interrupt(t, first)

	second := alice.expose(web, "--ssh")
	rigtest.Expect(t, "the shared page after a restart", bob.get(link), "200 hello")
	rigtest.Expect(t, "the shell's user", s.output(alice.Command("ssh", "laptop", "--", "id -un")), loginName(t)+"\n")
	s.expectFailure(alice.Command("forward", "laptop/ssh"), "config-ssh")
	interrupt(t, second)

	alice.expose(counter, "--tcp")
	connect := alice.Command("connect", "laptop/port-"+counter)
	connect.Stdin = "12345"
	rigtest.Expect(t, "the TCP service's answer", s.output(connect), "5")
	expectContains(t, bob.get(link), "404 ")

	s.expectFailure(alice.Command("expose"), "give a port")
	s.expectFailure(alice.Command("expose", "70000"), "not a port")
}

func TestAgentCommandWorksOnAnotherMachine(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	site := must.Get(r.NewSite(1))(t)
	public := fmt.Sprint("https://localhost:", site.HTTPSPort)
	in := must.Get(r.Up(rig.Options{Site: site, Flags: []string{"--public-url", public}}))(t)
	must.Do(t, in.CLI.Apply(rig.Manifest("studio", "alice", rig.Service{Name: "web", Port: 1, Protocol: "HTTP"})))
	command := must.Get(in.CLI.Output("token", "agent", "studio", "--command"))(t)
	expectContains(t, command, public)
	if strings.Contains(command, r.Dir) || strings.Contains(command, "$(") {
		t.Errorf("the command needs something of this machine: %s", command)
	}

	// The shell replaces itself with the agent, so that the rig can stop that.
	must.Get(r.Start(rig.Command{Program: "/bin/sh", Args: []string{"-c", "exec env " + command}, Env: []string{"HOME=" + t.TempDir(), "PATH=" + r.Bin + ":/usr/bin:/bin"}}))(t)
	must.Get(in.CLI.WaitPhase("studio", "Ready"))(t)
}
