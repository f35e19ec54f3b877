// Package kubetest gives tests a real Kubernetes API server with Warren's CRDs.
// It has no nodes and no controllers; test/kube has those.
package kubetest

import (
	"os/exec"
	"path/filepath"
	"sync"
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
	find("kube-apiserver")
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		t.Fatalf("finding the checkout: %v", err)
	}
	root := filepath.Dir(string(goMod))
	env := &envtest.Environment{
		UseExistingCluster:    new(false),
		CRDDirectoryPaths:     []string{filepath.Join(root, "deploy/helm/warren/crds")},
		ErrorIfCRDPathMissing: true,
		// The defaults of 10 and 20 s are too short for a busy machine.
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: 2 * time.Minute},
		ControlPlaneStartTimeout: 2 * time.Minute,
		ControlPlaneStopTimeout:  2 * time.Minute,
		ControlPlane: envtest.ControlPlane{
			Etcd:      &envtest.Etcd{Path: find("etcd")},
			APIServer: &envtest.APIServer{Path: filepath.Join(root, "test/kubetest/kube-apiserver.sh")},
		},
	}
	env.ControlPlane.APIServer.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none").
		Set("enable-priority-and-fairness", "false")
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

// Overlap runs a subtest for each entry, eight at a time, and returns when all have
// ended. They mostly wait for controllers, and t.Parallel would allow only one for each core.
func Overlap[T any](t *testing.T, tests map[string]T, run func(t *testing.T, name string, test T)) {
	var running sync.WaitGroup
	slots := make(chan struct{}, 8)
	for name, test := range tests {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) { run(t, name, test) })
		})
	}
	running.Wait()
}
