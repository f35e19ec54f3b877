//go:build e2e

package queue

import (
	"errors"
	"testing"

	"github.com/warren-rde/warren/controlplane/store"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/test/kubetest"
)

func TestOnKubernetes(t *testing.T) {
	config := kubetest.Start(t)
	config.QPS = -1
	open := func(namespace, name string) store.Records {
		s, err := kubestore.NewRecords(config, namespace, name)
		if err != nil {
			t.Error(err)
		}
		return s
	}
	// To take this for a conflict would have Update try for ever.
	if _, err := open("absent", "x").Save(t.Context(), store.Record{Key: "a"}); !errors.Is(err, store.ErrUnavailable) {
		t.Errorf("without its namespace: %v", err)
	}
	runConformance(t, func(name string) store.Records { return open("default", name) })
}
