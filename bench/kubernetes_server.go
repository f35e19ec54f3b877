package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/test/rig"
)

const crdFile = "deploy/k8s/01-crd.yaml"

// An apiServer is kube-apiserver and its etcd on loopback, with Warren's CRD.
type apiServer struct {
	kubeconfig string
	rdeAgents  dynamic.ResourceInterface
}

func startAPIServer(ctx context.Context, r *rig.Rig) (*apiServer, error) {
	crd, err := os.ReadFile(crdFile)
	if err != nil {
		return nil, fmt.Errorf("run this suite at the root of the checkout: %w", err)
	}
	kubeconfig, err := runAPIServer(r)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	definitions := client.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	if err := rig.Poll(rig.Timeout, func() error { return create(ctx, definitions, string(crd)) }); err != nil {
		return nil, fmt.Errorf("creating the CRD: %w", err)
	}
	agents := client.Resource(schema.GroupVersionResource{Group: "frp.byai.io", Version: "v1beta1", Resource: "rdeagents"}).Namespace(metav1.NamespaceDefault)
	// The API server holds up the first writes to a new CRD, which is no part of the measure.
	return &apiServer{kubeconfig, agents}, rig.Poll(rig.Timeout, func() error {
		return create(ctx, agents, rig.Manifest("probe", "alice", rig.Service{Name: "web", Port: 80, Protocol: "HTTP"}), metav1.DryRunAll)
	})
}

// runAPIServer returns the kubeconfig of a user who may do anything, but is
// subject to the API server's flow control, as a service account is.
func runAPIServer(r *rig.Rig) (kubeconfig string, err error) {
	port, err := r.Ports(3)
	if err != nil {
		return "", err
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	key, errKey := keyutil.MarshalPrivateKeyToPEM(private)
	keyFile, errKeyFile := r.WriteFile("key.pem", key)
	token := rand.Text()
	tokens, errTokens := r.WriteFile("tokens.csv", []byte(token+",system:serviceaccount:default:warren,1,system:serviceaccounts\n"))
	if err := errors.Join(errKey, errKeyFile, errTokens); err != nil {
		return "", err
	}

	clients, peers := "http://"+rig.Loopback(port+1), "http://"+rig.Loopback(port+2)
	if _, err := r.Start(rig.Command{Program: "etcd", Args: []string{
		"--data-dir", filepath.Join(r.Dir, "kube-etcd"), "--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default=" + peers,
	}}); err != nil {
		return "", err
	}
	server, err := r.Start(rig.Command{Program: "kube-apiserver", Args: []string{
		"--etcd-servers", clients, "--bind-address", "127.0.0.1", "--secure-port", fmt.Sprint(port), "--cert-dir", r.Dir,
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.96.0.0/16",
		"--token-auth-file", tokens, "--authorization-mode", "AlwaysAllow", "--service-account-issuer", "https://localhost",
		"--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile,
	}})
	if err != nil {
		return "", err
	}
	if err := server.WaitLog("Serving securely"); err != nil {
		return "", err
	}
	return r.WriteFile("kubeconfig", fmt.Appendf(nil, `
clusters: [{name: bench, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: bench, user: {token: %s}}]
contexts: [{name: bench, context: {cluster: bench, user: bench}}]
current-context: bench
`, rig.Loopback(port), filepath.Join(r.Dir, "apiserver.crt"), token))
}

// startControlPlane returns one that leads, and has so many TCP ports to give.
func (s *apiServer) startControlPlane(r *rig.Rig, tcpPorts int) (*rig.ControlPlane, error) {
	etcd, err := r.StartEtcd(rig.EtcdOptions{})
	if err != nil {
		return nil, err
	}
	site, err := r.NewSite(tcpPorts)
	if err != nil {
		return nil, err
	}
	cluster, err := r.NewCluster(etcd.URL, rig.Options{Site: site, Flags: []string{"--default-tcp-access", "public"}})
	if err != nil {
		return nil, err
	}
	control, err := cluster.AddControlPlane(rig.Options{
		// If this runs in a pod, that pod's cluster must stay out of it.
		Host:  rig.Host{Prefix: []string{"env", "-u", "KUBERNETES_SERVICE_HOST", "KUBECONFIG=" + s.kubeconfig}},
		Flags: []string{"--kubernetes", "--namespace", metav1.NamespaceDefault, "--installation", "warren", "--agent-image", "warren:bench"},
	})
	if err != nil {
		return nil, err
	}
	return control, control.WaitMetric(1, "warren_controlplane_leader")
}

func create(ctx context.Context, resource dynamic.ResourceInterface, manifest string, dryRun ...string) error {
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
		return err
	}
	_, err := resource.Create(ctx, &object, metav1.CreateOptions{DryRun: dryRun})
	return err
}
