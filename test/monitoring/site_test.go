//go:build e2e && linux

package monitoring

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/test/kubetest"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const providerName = "Test.Things"

// A site is an installation on a real API server, with one of each optional part.
// Its node is the test's network namespace.
type site struct {
	*testing.T
	*rig.Cluster
	rig  *rig.Rig
	lab  *netlab.Lab
	kube *kubernetes.Clientset
	// Users and agents connect to different gateways, so that traffic crosses the mesh.
	userGateway, agentGateway *rig.Gateway
	client                    *http.Client
	oidc                      *rig.Provider
	// sockets is the sidecar's directory.
	sockets string
	// servers are by component.
	servers map[string][]*rig.Server
}

func newSite(t *testing.T) *site {
	s := &site{T: t, lab: must.Get(netlab.New())(t), oidc: must.Get(rig.StartProvider())(t), servers: map[string][]*rig.Server{}}
	t.Cleanup(func() { must.Do(t, s.lab.Close()) })
	t.Cleanup(s.oidc.Close)
	config := kubetest.Start(t)
	s.rig, s.kube = rigtest.New(t), must.Get(kubernetes.NewForConfig(config))(t)
	// If this runs in a pod, that pod's cluster must stay out of it.
	inCluster := rig.Host{Prefix: []string{"env", "-u", "KUBERNETES_SERVICE_HOST", "KUBECONFIG=" + s.writeKubeconfig(config)}}

	etcd, etcdFlags := s.startEtcd()
	s.Cluster = must.Get(s.rig.NewCluster(etcd, rig.Options{Flags: slices.Concat(etcdFlags, s.oidc.Flags, []string{
		"--oidc-refresh=1s", "--kubernetes", "--namespace=default", "--agent-image=warren:test", "--scale-services",
		"--default-tcp-access=public",
	})}))(t)
	for range 2 {
		s.servers["controlplane"] = append(s.servers["controlplane"], must.Get(s.AddControlPlane(rig.Options{Host: inCluster}))(t).Server)
	}
	s.userGateway, s.agentGateway = must.Get(s.AddGateway(rig.Options{}))(t), must.Get(s.AddGateway(rig.Options{Host: rig.Host{IP: "127.0.0.2"}}))(t)
	s.servers["gateway"] = []*rig.Server{s.userGateway.Server, s.agentGateway.Server}
	s.client = &http.Client{Transport: must.Get(s.userGateway.Transport())(t), Timeout: rig.Timeout}

	s.start(rig.Host{}, append([]string{"node", "--name", nodeName, "--cgroup=none", "--etcd-coordination", "--etcd-endpoints", etcd}, etcdFlags...)...)
	s.startProvider(inCluster)
	return s
}

func (s *site) writeKubeconfig(config *rest.Config) string {
	path := filepath.Join(s.rig.Dir, "kubeconfig")
	must.Do(s.T, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path))
	return path
}

func (s *site) port() int { return must.Get(s.rig.Ports(1))(s.T) }

// start runs a command of warrend, which names the component, until it is ready.
func (s *site) start(host rig.Host, args ...string) {
	port := s.port()
	process := must.Get(s.rig.Start(rig.Command{Host: host, Program: "warrend", Args: append(args, "--admin-port", fmt.Sprint(port))}))(s.T)
	server := &rig.Server{Process: process, Admin: rig.Loopback(port)}
	rigtest.Eventually(s.T, func() error {
		if err := process.Alive(); err != nil {
			return err
		}
		_, err := server.AdminGet("/readyz")
		return err
	})
	s.servers[args[0]] = append(s.servers[args[0]], server)
}

func (s *site) startEtcd() (url string, clientFlags []string) {
	ca, certificate, key, err := identity.NewEtcdCertificate([]string{"127.0.0.1"})
	must.Do(s.T, err)
	dir, port := must.Get(os.MkdirTemp(s.rig.Dir, "etcd-"))(s.T), s.port()
	for name, data := range map[string][]byte{"ca.crt": ca, "tls.crt": certificate, "tls.key": key} {
		must.Do(s.T, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	s.start(rig.Host{}, "etcd", "--name=only", "--members=only=https://"+rig.Loopback(s.port()), "--client-port", fmt.Sprint(port), "--cert-dir", dir, "--data-dir", dir+"/data")
	return "https://" + rig.Loopback(port), []string{"--etcd-ca-file", dir + "/ca.crt", "--etcd-cert-file", dir + "/tls.crt", "--etcd-key-file", dir + "/tls.key"}
}

// startProvider runs a controller that subscribes to its own notes.
func (s *site) startProvider(host rig.Host) {
	port := s.port()
	s.sockets = must.Get(os.MkdirTemp(s.rig.Dir, ""))(s.T)
	rigtest.Eventually(s.T, func() error { // The API server holds up the first writes to a new CRD.
		return s.CLI.Apply(fmt.Sprintf("{apiVersion: frp.byai.io/v1beta1, kind: ResourceProvider, metadata: {name: %s}, spec: {address: %q}}", providerName, rig.Loopback(port)))
	})
	must.Get(s.rig.Start(rig.Command{Program: filepath.Join(os.Getenv(netlab.ProgramsVariable), "controller"), Args: []string{s.sockets, s.sockets, providerName + "/notes"}}))(s.T)
	s.start(host, "core", "--provider", providerName, "--provider-token", must.Get(s.CLI.Token("provider", providerName))(s.T),
		"--namespace=default", "--socket-dir", s.sockets, "--port", fmt.Sprint(port))
}

func (s *site) leader() (leader *rig.Server) {
	rigtest.Eventually(s.T, func() error {
		for _, leader = range s.servers["controlplane"] {
			if leads, err := leader.Metric("warren_controlplane_leader"); err != nil || leads == 1 {
				return err
			}
		}
		return errors.New("no control plane leads")
	})
	return leader
}

func (s *site) url(path string) string { return fmt.Sprint("http://localhost:", s.HTTPPort, path) }

// agent returns the settings of an agent that connects to agentGateway.
func (s *site) agent(flags ...string) rig.Agent {
	return rig.Agent{Server: "ws://" + s.agentGateway.Addr(s.HTTPPort), Flags: flags}
}
