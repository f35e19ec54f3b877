//go:build e2e

package released

import (
	"os/exec"
	"path"
	"path/filepath"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const (
	warrenNamespace  = "kuberde"
	sidecarNamespace = "things"
)

// kinds has each kind that Warren stores or makes, with its prefix in the API server's etcd.
var kinds = map[string]struct {
	resource schema.GroupVersionResource
	prefix   string
}{
	"RDEAgent":              {schema.GroupVersionResource{Group: "frp.byai.io", Version: "v1beta1", Resource: "rdeagents"}, "frp.byai.io/rdeagents"},
	"CoreRecord":            {schema.GroupVersionResource{Group: "frp.byai.io", Version: "v1beta1", Resource: "corerecords"}, "frp.byai.io/corerecords"},
	"WorkspaceTemplate":     {schema.GroupVersionResource{Group: "frp.byai.io", Version: "v1beta1", Resource: "workspacetemplates"}, "frp.byai.io/workspacetemplates"},
	"Secret":                {schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, "secrets"},
	"ConfigMap":             {schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, "configmaps"},
	"Service":               {schema.GroupVersionResource{Version: "v1", Resource: "services"}, "services/specs"},
	"PersistentVolumeClaim": {schema.GroupVersionResource{Version: "v1", Resource: "persistentvolumeclaims"}, "persistentvolumeclaims"},
	"Deployment":            {schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}, "deployments"},
	"NetworkPolicy":         {schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "networkpolicies"}, "networkpolicies"},
}

// A cluster is a site on a Kubernetes API server, which has no nodes and no controllers.
type cluster struct {
	*site
	api *dynamic.DynamicClient
	// apiEtcd is the URL of the API server's own etcd.
	apiEtcd string
	// host runs a program with the cluster's kubeconfig.
	host rig.Host
}

// startCluster does not use kubetest, which offers neither its etcd nor a release's CRDs.
func startCluster(s *site) *cluster {
	log.SetLogger(logr.Discard())
	root := must.Get(rigtest.Root())(s)
	source := root
	if s.writing {
		source = filepath.Dir(s.rig.Bin)
	}
	env := &envtest.Environment{
		UseExistingCluster:       new(false),
		CRDDirectoryPaths:        []string{filepath.Join(source, "deploy/helm/warren/crds")},
		ErrorIfCRDPathMissing:    true,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: 2 * timeout},
		ControlPlaneStartTimeout: 2 * timeout,
		ControlPlaneStopTimeout:  2 * timeout,
		ControlPlane: envtest.ControlPlane{
			Etcd:      &envtest.Etcd{Path: must.Get(exec.LookPath("etcd"))(s)},
			APIServer: &envtest.APIServer{Path: filepath.Join(root, "test/kubetest/kube-apiserver.sh")},
		},
	}
	env.ControlPlane.APIServer.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none").
		Set("enable-priority-and-fairness", "false").Set("shutdown-watch-termination-grace-period", "1s")
	s.Cleanup(func() { must.Do(s, env.Stop()) })
	config := must.Get(env.Start())(s)

	// A sidecar keeps its records in its kubeconfig's namespace.
	kubeconfig := must.Get(clientcmd.Load(env.KubeConfig))(s)
	kubeconfig.Contexts[kubeconfig.CurrentContext].Namespace = sidecarNamespace
	file := filepath.Join(s.rig.Dir, "kubeconfig")
	must.Do(s, clientcmd.WriteToFile(*kubeconfig, file))

	c := &cluster{
		site: s, api: must.Get(dynamic.NewForConfig(config))(s), apiEtcd: env.ControlPlane.Etcd.URL.String(),
		// If this runs in a pod, that pod's cluster must stay out of it.
		host: rig.Host{Prefix: []string{"env", "-u", "KUBERNETES_SERVICE_HOST", "KUBECONFIG=" + file}},
	}
	namespaces := c.api.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"})
	for _, name := range []string{warrenNamespace, sidecarNamespace, "blue"} {
		must.Get(namespaces.Create(s.Context(), c.decode("{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}"), metav1.CreateOptions{}))(s)
	}
	return c
}

func (c *cluster) decode(manifest string) *unstructured.Unstructured {
	object := new(unstructured.Unstructured)
	must.Do(c, yaml.Unmarshal([]byte(manifest), object))
	return object
}

func (c *cluster) objects(kind, namespace string) dynamic.ResourceInterface {
	return c.api.Resource(kinds[kind].resource).Namespace(namespace)
}

func (c *cluster) create(manifest string) {
	object := c.decode(manifest)
	must.Get(c.objects(object.GetKind(), object.GetNamespace()).Create(c.Context(), object, metav1.CreateOptions{}))(c)
}

func (c *cluster) get(kind, namespace, name string) (*unstructured.Unstructured, error) {
	return c.objects(kind, namespace).Get(c.Context(), name, metav1.GetOptions{})
}

// insert writes objects straight into the API server's etcd. Creating them would
// give them new UIDs and generations, and Warren's labels and digests depend on those.
// It returns them as the API server then shows them.
func (c *cluster) insert(objects []*unstructured.Unstructured) (inserted []*unstructured.Unstructured) {
	etcd := c.etcdClient(c.apiEtcd)
	for _, object := range objects {
		key := path.Join("/registry", kinds[object.GetKind()].prefix, object.GetNamespace(), object.GetName())
		must.Get(etcd.Put(c.Context(), key, string(must.Get(object.MarshalJSON())(c))))(c)
		inserted = append(inserted, must.Get(c.get(object.GetKind(), object.GetNamespace(), object.GetName()))(c))
	}
	return inserted
}
