//go:build e2e && linux

package kube

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// dialTimeout ends an attempt that went to a port before the load balancer had it.
// For ssh it also covers the wait for a busy sshd to speak.
const dialTimeout = 30 * time.Second

// openSSH returns a command line of ssh or scp through the load balancer. Name
// the remote machine "workspace". The host key that it first shows must stay.
func (w workspace) openSSH(program string, port int, keyFile string, args ...string) rig.Command {
	options := []string{"-F", "none", "-i", keyFile}
	for _, option := range []string{
		"HostName=" + w.balancer, fmt.Sprint("Port=", port), "User=dev", "BatchMode=yes", "IdentitiesOnly=yes",
		fmt.Sprint("ConnectTimeout=", dialTimeout.Seconds()), "LogLevel=ERROR",
		"HostKeyAlias=workspace", "StrictHostKeyChecking=accept-new", "UserKnownHostsFile=" + w.knownHosts(),
	} {
		options = append(options, "-o", option)
	}
	return rig.Command{Program: program, Args: append(options, args...)}
}

func (w workspace) knownHosts() string {
	return fmt.Sprintf("%s/%s.%s.known_hosts", w.rig.Dir, w.name, w.namespace)
}

func (w workspace) checkSSH(port int, keyFile string) error {
	host, err := w.rig.Output(w.openSSH("ssh", port, keyFile, "workspace", "hostname"))
	if err != nil {
		return err
	}
	return equal("sshd's host", strings.TrimSpace(host), w.name)
}

// shell runs a script in the workspace, which must serve already.
func (w workspace) shell(t *testing.T, script string) string {
	t.Helper()
	return strings.TrimSpace(w.run(t, w.openSSH("ssh", w.status(t).Service("ssh").Port, w.keyFile, "workspace", script)))
}

// session opens an SSH session, and returns a check that it is still up.
func (w workspace) session(t *testing.T, options ...string) (alive func()) {
	t.Helper()
	cmd := w.rig.Cmd(t.Context(), w.openSSH("ssh", w.status(t).Service("ssh").Port, w.keyFile, append(options, "workspace", "cat")...))
	cmd.Stderr = t.Output()
	stdin, stdout := must.Get(cmd.StdinPipe())(t), must.Get(cmd.StdoutPipe())(t)
	must.Do(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test has killed it.
	lines := bufio.NewReader(stdout)
	alive = func() {
		t.Helper()
		must.Do(t, stdout.(*os.File).SetReadDeadline(time.Now().Add(rig.Timeout)))
		sent := rand.Text() + "\n"
		must.Get(fmt.Fprint(stdin, sent))(t)
		if got, err := lines.ReadString('\n'); got != sent {
			t.Fatalf("the SSH session echoed %q for %q: %v", got, sent, err)
		}
	}
	alive()
	return alive
}

// resumableSession is session by way of "warren connect" and the load balancer's HTTPS port.
func (w workspace) resumableSession(t *testing.T) (alive func()) {
	t.Helper()
	// The relay stands in for DNS, because the certificate does not name the balancer's address.
	relay := must.Get(w.rig.Relay(net.JoinHostPort(w.balancer, "443")))(t)
	admin := must.Get(w.core().Secrets(releaseNamespace).Get(t.Context(), release+"-admin", metav1.GetOptions{}))(t)
	login := must.Get(clientconfig.Load(must.Get(w.rig.WriteFile("admin-config", admin.Data["config"]))(t)))(t)
	login.Server, login.CA = "https://"+strings.Replace(relay.Addr, "127.0.0.1", "localhost", 1), string(admin.Data["ca.pem"])
	config := must.Get(w.rig.WriteFile("resumable-config", login.Marshal()))(t)
	warren := w.rig.Cmd(t.Context(), rig.Command{Program: "warren"}).Path
	return w.session(t, "-o", fmt.Sprintf("ProxyCommand=%s connect --config %s --by-id user-alice-%s/ssh", warren, config, w.name))
}
