//go:build e2e && linux

package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// The chart's release and namespace, which older manifests' serverUrl names.
const release, releaseNamespace = "frp-server", "kuberde"

// A site is a cluster with Warren on it, as seen from outside.
type site struct {
	*cluster
	// balancer is the address of the public Service.
	balancer string
	// web takes every HTTPS request there, and trusts Warren's CA.
	web *http.Client
	// cli is the first administrator's. It works until the test that signed in ends.
	cli rig.CLI
	// keyFile and publicKey are the SSH key of every workspace's owner.
	keyFile, publicKey string
}

func source(t *testing.T, path string) string {
	return filepath.Join(must.Get(rigtest.Root())(t), path)
}

func (s *site) helm(t *testing.T, args ...string) string {
	t.Helper()
	return s.run(t, s.command("helm", append(args, "-n", releaseNamespace, "--wait", "--timeout", clusterTimeout.String())...))
}

// upgrade changes values, and returns once no older pod is left.
func (s *site) upgrade(t *testing.T, values ...string) {
	t.Helper()
	s.helm(t, "upgrade", release, source(t, "deploy/helm/warren"), "--reuse-values", "--set-json", strings.Join(values, ","))
	s.componentPods(t, "controlplane", 2)
	s.componentPods(t, "gateway", 2)
}

// componentPods waits for n ready pods of one of the chart's components.
func (s *site) componentPods(t *testing.T, component string, n int) []corev1.Pod {
	t.Helper()
	return s.readyPods(t, releaseNamespace, "app.kubernetes.io/component="+component, n)
}

// findLoadBalancer waits for the load balancer, and fetches the CA.
func (s *site) findLoadBalancer(t *testing.T) {
	t.Helper()
	eventually(t, "the load balancer", func() error {
		public, err := s.core().Services(releaseNamespace).Get(t.Context(), release+"-public", metav1.GetOptions{})
		if err != nil || len(public.Status.LoadBalancer.Ingress) == 0 {
			return fmt.Errorf("it has no address (%w)", err)
		}
		s.balancer = public.Status.LoadBalancer.Ingress[0].IP
		return nil
	})
	admin := must.Get(s.core().Secrets(releaseNamespace).Get(t.Context(), release+"-admin", metav1.GetOptions{}))(t)
	s.web = httpsClient(net.JoinHostPort(s.balancer, "443"), admin.Data["ca.pem"])
}

// httpsClient stands in for DNS by dialling addr for every host.
func httpsClient(addr string, ca []byte) *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return &http.Client{Timeout: rig.Timeout, Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: roots},
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, addr)
		},
	}}
}

// signIn runs the first commands in the chart's notes, as they are written.
func (s *site) signIn(t *testing.T, notes string) {
	t.Helper()
	block := regexp.MustCompile(`(?s)\n\n(  .*?)\n  kubectl ([^\n]*port-forward[^\n]*) &\n  warren (get[^\n]*)\n`).FindStringSubmatch(notes)
	if block == nil {
		t.Fatalf("the notes have no way to sign in:\n%s", notes)
	}
	config := s.run(t, s.command("bash", "-ec", "{\n"+block[1]+"\n} >&2; printf %s \"$WARREN_CONFIG\""))
	must.Do(t, equal("the mode of the administrator's configuration", must.Get(os.Stat(config))(t).Mode().Perm(), 0o600))
	s.cli = s.rig.CLI(rig.Host{}, config)
	s.portForward(t, strings.Fields(block[2])...)
	must.Get(s.cli.Output(strings.Fields(block[3])...))(t)
}

// portForward runs kubectl until t ends, or the pod that it forwards to does.
func (s *site) portForward(t *testing.T, args ...string) {
	t.Helper()
	p := must.Get(s.rig.Start(s.command("kubectl", args...)))(t)
	t.Cleanup(p.Kill)
	must.Do(t, p.WaitLog("Forwarding from 127.0.0.1:"))
}

// tunnelURL returns a port-forward for one agent. kubectl exits when any connection
// through it is reset, as a tunnel can be at its end, so none is shared.
func (s *site) tunnelURL(t *testing.T) string {
	t.Helper()
	local := must.Get(s.rig.Ports(1))(t)
	s.portForward(t, "-n", releaseNamespace, "port-forward", "service/"+release, fmt.Sprint(local, ":80"))
	return fmt.Sprintf("ws://localhost:%d/ws", local)
}

// newKey returns the file of a new SSH key, and its public half.
func (s *site) newKey(t *testing.T) (file, public string) {
	file = filepath.Join(must.Get(os.MkdirTemp(s.rig.Dir, "key-"))(t), "id")
	s.run(t, rig.Command{Program: "ssh-keygen", Args: []string{"-q", "-t", "ed25519", "-N", "", "-C", "e2e", "-f", file}})
	return file, strings.TrimSpace(string(must.Get(os.ReadFile(file + ".pub"))(t)))
}

// fetch returns a page's body, and an error unless it came with the status.
func fetch(ctx context.Context, client *http.Client, url, token string, status int) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	if token != "" {
		req.Header.Set("Warren-Token", token)
	}
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != status {
		return "", fmt.Errorf("%s: %s, want %d: %.300s", url, resp.Status, status, body)
	}
	return strings.TrimSpace(string(body)), err
}
