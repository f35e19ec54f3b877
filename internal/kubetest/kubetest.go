// Package kubetest gives tests a real Kubernetes API server with Warren's CRDs.
// It has no nodes and no controllers; test/kube has those.
package kubetest

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Start runs etcd and kube-apiserver from PATH, on loopback, until the test
// ends. It returns an administrator's configuration.
func Start(t testing.TB) *rest.Config {
	t.Helper()
	log.SetLogger(logr.Discard()) // Without one, controller-runtime prints a stack trace.
	find := func(program string) string {
		path, err := exec.LookPath(program)
		if err != nil {
			t.Fatalf("%v; make e2e installs it", err)
		}
		return path
	}
	_, self, _, _ := runtime.Caller(0)
	env := &envtest.Environment{
		UseExistingCluster:    new(false),
		CRDDirectoryPaths:     []string{filepath.Join(self, "../../../deploy/helm/warren/crds")},
		ErrorIfCRDPathMissing: true,
		// The default of 20 s is too short for a busy machine.
		ControlPlaneStartTimeout: 2 * time.Minute,
		ControlPlane: envtest.ControlPlane{
			Etcd:      &envtest.Etcd{Path: find("etcd")},
			APIServer: &envtest.APIServer{Path: find("kube-apiserver")},
		},
	}
	env.ControlPlane.APIServer.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	t.Cleanup(func() {
		if err := env.Stop(); err != nil {
			t.Errorf("stopping the API server: %v", err)
		}
	})
	config, err := env.Start()
	if err != nil {
		t.Fatalf("starting the API server: %v", err)
	}
	return config
}
