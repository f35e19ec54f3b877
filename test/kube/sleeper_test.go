//go:build e2e && linux

package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// shortTTL is given to a workspace once it is set up. Until then it has an hour.
const shortTTL = 3 * time.Second

// appSpec adds a web app to sshd and the file server. The app notes each request's
// body in the file "posts". It goes on answering for a second after SIGTERM, and says so.
const appSpec = `
  ephemeral: true
  ttl: 1h` + sshAndFiles + `
    - {name: app, port: 3002, protocol: HTTP, access: public}
    - {name: private, port: 3002, protocol: HTTP}
    - {name: raw, port: 3002, protocol: TCP, access: public}
  workloadContainer:
    image: $IMAGE
    resources: {requests: {cpu: 50m}}
    readinessProbe: {httpGet: {port: 3002}, periodSeconds: 1, timeoutSeconds: 30}
    command: [sh, -c, 'workspace & exec /opt/code-server/bin/node -e "$APP"']
    env:
      - {name: SERVICES, value: ssh files}
      - name: APP
        value: |
          let state = "alive";
          process.on("SIGTERM", () => { state = "dying"; setTimeout(process.exit, 1000) });
          require("http").createServer(async (request, response) => {
            for await (const body of request) require("fs").appendFileSync("/home/dev/posts", body);
            response.end(state);
          }).listen(3002);`

// A sleeper is a workspace whose pods are counted.
type sleeper struct {
	workspace
	// wakeClient waits for as long as a wake may take.
	wakeClient *http.Client

	mu   sync.Mutex
	seen map[types.UID]bool
}

func (s *site) declareSleeper(t *testing.T, name, spec string) *sleeper {
	t.Helper()
	w := &sleeper{
		workspace:  workspace{s, s.namespace(t, name, "baseline"), name},
		wakeClient: &http.Client{Transport: s.web.Transport, Timeout: clusterTimeout}, seen: map[types.UID]bool{},
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(s.core().RESTClient(), "pods", w.namespace, func(*metav1.ListOptions) {}),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(pod any) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.seen[pod.(*corev1.Pod).UID] = true
		}},
	})
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(t.Context()) })
	t.Cleanup(running.Wait)
	s.declare(t, w.namespace, name, spec)
	return w
}

// starts counts the pods that have ever been created, even for a moment.
func (w *sleeper) starts() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.seen)
}

func (w *sleeper) setTTL(t *testing.T, ttl time.Duration) {
	t.Helper()
	w.patch(t, "replace", "/spec/ttl", fmt.Sprintf("%q", ttl))
}

func (w *sleeper) deployment(t *testing.T) *appsv1.Deployment {
	t.Helper()
	return must.Get(w.client.AppsV1().Deployments(w.namespace).Get(t.Context(), "rdeagent-"+w.name, metav1.GetOptions{}))(t)
}

// awaitStopped waits for a phase without a pod, and checks how many there have been.
func (w *sleeper) awaitStopped(t *testing.T, phase string, starts int) rig.RDEAgent {
	t.Helper()
	a := w.await(t, func(a rig.RDEAgent) error {
		return errors.Join(equal("the phase", a.Status.Phase, phase), equal("the reason of PodReady", a.Condition("PodReady").Reason, "Stopped"),
			equal("the replicas", *w.deployment(t).Spec.Replicas, 0), equal("the number of pods", len(w.pods(t, w.namespace, "")), 0))
	})
	must.Do(t, equal("the number of starts", w.starts(), starts))
	return a
}

func (w *sleeper) awaitAsleep(t *testing.T, starts int) rig.RDEAgent {
	t.Helper()
	return w.awaitStopped(t, "Sleeping", starts)
}

// expectStaysAwake lets three idle periods pass, and checks that the pod has stayed.
func (w *sleeper) expectStaysAwake(t *testing.T, pod corev1.Pod) {
	t.Helper()
	time.Sleep(3 * shortTTL)
	must.Do(t, equal("the replicas after three idle periods", *w.deployment(t).Spec.Replicas, 1))
	w.expectSamePod(t, pod)
}

func (w *sleeper) warren(args ...string) (string, error) {
	return w.cli.Output(append(args, w.name, "-n", w.namespace)...)
}

// plainSSH makes one attempt, with no limit on the wait for sshd's greeting.
func (w *sleeper) plainSSH(t *testing.T, script string) rig.Command {
	ssh := w.openSSH("ssh", w.status(t).Service("ssh").Port, w.keyFile, "workspace", script)
	ssh.Args = append([]string{"-o", "ConnectTimeout=0"}, ssh.Args...) // The first value counts.
	return ssh
}

// curl makes one attempt, and returns the body followed by the status.
func (w *sleeper) curl(t *testing.T, address string) string {
	t.Helper()
	admin := must.Get(w.core().Secrets(releaseNamespace).Get(t.Context(), release+"-admin", metav1.GetOptions{}))(t)
	ca := must.Get(w.rig.WriteFile(w.namespace+".pem", admin.Data["ca.pem"]))(t)
	connectTo := must.Get(url.Parse(address))(t).Hostname() + "::" + net.JoinHostPort(w.balancer, "443")
	return w.run(t, rig.Command{Program: "curl", Args: []string{
		"-q", "-sS", "--noproxy", "*", "--cacert", ca, "--connect-to", connectTo, "--write-out", " %{http_code}", address,
	}})
}

// exec runs a script in the pod. Unlike ssh, it does not count as activity.
func (w *sleeper) exec(t *testing.T, pod corev1.Pod, script string) string {
	t.Helper()
	return strings.TrimSpace(w.kubectl(t, "exec", "-n", w.namespace, pod.Name, "-c", "workload", "--", "sh", "-ec", script))
}

// post makes one attempt. The answer must come from a pod that is not terminating.
func post(ctx context.Context, client *http.Client, address, line string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(line+"\n"))
	if err != nil {
		return err
	}
	answer, err := send(client, req)
	return errors.Join(err, equal("the answer to "+line, answer, "200 alive"))
}

// send returns the status and the body.
func send(client *http.Client, req *http.Request) (string, error) {
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return fmt.Sprint(resp.StatusCode, " ", string(body)), err
}

// expectReceivedOnce checks that the app has had n requests, all different. The check wakes the
// workspace.
func (w *sleeper) expectReceivedOnce(t *testing.T, n int) {
	t.Helper()
	counts := strings.Fields(w.run(t, w.plainSSH(t, "wc -l <posts; sort -u posts | wc -l")))
	must.Do(t, equal("the numbers of posts, and of different ones", fmt.Sprint(counts), fmt.Sprint([]int{n, n})))
}

func (w *sleeper) awaitEvents(t *testing.T, reasons ...string) {
	t.Helper()
	eventually(t, "the Events of "+w.name, func() error {
		var all []string
		for _, e := range must.Get(w.core().Events(w.namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=RDEAgent"}))(t).Items {
			all = append(all, e.Type+" "+e.Reason)
		}
		return mentions(strings.Join(all, ", "), reasons...)
	})
}
