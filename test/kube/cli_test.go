//go:build e2e && linux

package kube

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// commandLine takes a workspace through its life with warren alone.
func commandLine(t *testing.T, s *site) {
	w := workspace{s, s.namespace(t, "cli", "baseline"), "cli"}
	warren := func(args ...string) (string, error) { return s.cli.Output(append(args, "-n", w.namespace)...) }
	must.Do(t, s.cli.Apply(w.manifest(sshAndFiles+smallContainer)))
	w.awaitServing(t)
	pod := w.pod(t)
	eventually(t, "warren get", func() error {
		return mentions(must.Get(warren("get"))(t), "cli", "Ready", fmt.Sprint(w.status(t).Service("ssh").Port))
	})

	alice, bob := must.Get(s.cli.Token("user", "alice"))(t), must.Get(s.cli.Token("user", "bob"))(t)
	must.Do(t, errors.Join(
		mentions(must.Get(warren("logs", "cli", "--token", alice))(t), "workspace started in cli"),
		mentions(must.Get(warren("logs", "cli", "-c", "warren-agent"))(t), "connected")))
	for _, verb := range []string{"logs", "restart"} {
		if _, err := warren(verb, "cli", "--token", bob); err == nil {
			t.Errorf("bob may run warren %s on alice's workspace", verb)
		}
	}
	follower := must.Get(s.rig.Start(s.cli.Command("logs", "cli", "-n", w.namespace, "-f")))(t)
	must.Do(t, follower.WaitLog("workspace started"))
	line := rand.Text()
	w.shell(t, "echo "+line+" >/proc/1/fd/1")
	must.Do(t, follower.WaitLog(line))
	w.expectSamePod(t, pod)

	must.Get(warren("restart", "cli", "--token", alice))(t)
	must.Do(t, os.Remove(w.knownHosts())) // Without a volume, the host key goes with the pod.
	w.nextPod(t, pod)
	must.Get(follower.Wait())(t)

	must.Get(warren("delete", "cli"))(t)
	must.Do(t, checkNotFound(s.dynamic.Resource(rdeAgents).Namespace(w.namespace).Get(t.Context(), w.name, metav1.GetOptions{})))
	eventually(t, "all that was made for it to go", func() error {
		return equal("the rest", s.kubectl(t, "get", "deployments,pods,configmaps,secrets,networkpolicies", "-n", w.namespace, "-l", w.selector(), "-o", "name"), "")
	})
}

// agentOutside serves an RDEAgent from this machine, until its token is revoked.
func agentOutside(t *testing.T, s *site) {
	w := s.declareLaptop(t, "laptop", "public")
	token := w.agentToken(t, s.cli)
	w.runAgent(t, rig.Agent{Server: s.tunnelURL(t), Token: token})
	url := w.ready(t).Service("files").HTTPSURL
	eventually(t, "the laptop's files", func() error { return w.checkFiles(t, url) })
	must.Do(t, equal("the number of pods", len(s.pods(t, w.namespace, "")), 0))

	must.Get(s.cli.Output("token", "revoke", token))(t)
	w.await(t, func(a rig.RDEAgent) error { return equal("the phase", a.Status.Phase, "Offline") })
}

// declareLaptop declares an RDEAgent without a pod. Its service files runs on this
// machine, and also tells what a request to /forwarded says of its origin.
func (s *site) declareLaptop(t *testing.T, name, access string) workspace {
	t.Helper()
	pages := http.NewServeMux()
	pages.HandleFunc("/host", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, name) })
	pages.HandleFunc("/forwarded", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("X-Forwarded-Proto"), " ", r.Header.Get("X-Forwarded-For")) //nolint:gosec // No browser reads it.
	})
	server := httptest.NewServer(pages)
	t.Cleanup(server.Close)
	return s.declare(t, s.namespace(t, name, "baseline"), name, fmt.Sprintf(`
  owner: alice
  services: [{name: files, port: %d, protocol: HTTP, access: %s}]`, server.Listener.Addr().(*net.TCPAddr).Port, access))
}

func (w workspace) agentToken(t *testing.T, cli rig.CLI) string {
	t.Helper()
	return must.Get(cli.Token("agent", w.name, "-n", w.namespace))(t)
}

// runAgent connects an agent, which runs until t ends.
func (w workspace) runAgent(t *testing.T, agent rig.Agent) {
	t.Helper()
	t.Cleanup(must.Get(w.rig.Connect(agent))(t).Kill)
}
