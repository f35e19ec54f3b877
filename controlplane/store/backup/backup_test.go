package backup

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
)

func TestBadInstallationIsRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the API server was asked for %s", r.URL)
		http.NotFound(w, r)
	}))
	defer server.Close()
	for flag, in := range map[string]kubestore.Installation{
		"--namespace":        {Namespace: "Home", Name: "warren"},
		"--installation":     {Namespace: "home", Name: "warren,other"},
		"--watch-namespaces": {Namespace: "home", Name: "warren", Watched: []string{"dev", ""}},
	} {
		in.REST = &rest.Config{Host: server.URL}
		if _, err := (Kubernetes{in}).Backup(t.Context()); !strings.Contains(fmt.Sprint(err), flag) {
			t.Errorf("got %v, want an error about %s", err, flag)
		}
	}
}

func TestMissingDirectoryIsRefused(t *testing.T) {
	if err := CheckTarget(t.TempDir() + "/unmounted/backup"); err == nil {
		t.Error("a path in a missing directory was accepted")
	}
}
