package harness

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/keyutil"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// KubernetesTimeout is well above the targets, so that a miss gets a figure.
const KubernetesTimeout = 5 * time.Minute

// HasKubernetes reports whether an API server can be run. If not, it says so in the report.
func (b *Bench) HasKubernetes() bool {
	for _, program := range []string{"etcd", "kube-apiserver"} {
		if _, err := exec.LookPath(program); err != nil {
			b.Paragraph("Skipped: %s is not on PATH. `make tools` installs it.", program)
			return false
		}
	}
	return true
}

// StartAPIServer runs kube-apiserver and its etcd on loopback. It returns a client's
// configuration, and a host whose programs use the server. Their user may do anything,
// but is subject to the API server's flow control, as a service account is.
func (t *Trial) StartAPIServer() (*rest.Config, rig.Host) {
	port, token := must.Get(t.Ports(3))(t), rand.Text()
	key := must.Get(t.WriteFile("key.pem", must.Get(keyutil.MakeEllipticPrivateKeyPEM())(t)))(t)
	tokens := must.Get(t.WriteFile("tokens.csv", []byte(token+",system:serviceaccount:default:warren,1,system:serviceaccounts\n")))(t)
	clients, peers := "http://"+rig.Loopback(port+1), "http://"+rig.Loopback(port+2)
	must.Get(t.Start(rig.Command{Program: "etcd", Args: []string{
		"--data-dir", filepath.Join(t.Dir, "kube-etcd"), "--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default=" + peers,
	}}))(t)
	server := must.Get(t.Start(rig.Command{Program: "kube-apiserver", Args: []string{
		"--etcd-servers", clients, "--bind-address", "127.0.0.1", "--secure-port", fmt.Sprint(port), "--cert-dir", t.Dir,
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.96.0.0/16",
		"--token-auth-file", tokens, "--authorization-mode", "AlwaysAllow", "--service-account-issuer", "https://localhost",
		"--service-account-key-file", key, "--service-account-signing-key-file", key,
	}}))(t)
	must.Do(t, server.WaitLog("Serving securely"))
	kubeconfig := must.Get(t.WriteFile("kubeconfig", fmt.Appendf(nil, `
clusters: [{name: bench, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: bench, user: {token: %s}}]
contexts: [{name: bench, context: {cluster: bench, user: bench}}]
current-context: bench
`, rig.Loopback(port), filepath.Join(t.Dir, "apiserver.crt"), token)))(t)
	config := must.Get(clientcmd.BuildConfigFromFlags("", kubeconfig))(t)
	config.QPS = -1
	// If this runs in a pod, the programs must not find that pod's cluster.
	return config, rig.Host{Prefix: []string{"env", "-u", "KUBERNETES_SERVICE_HOST", "KUBECONFIG=" + kubeconfig}}
}
