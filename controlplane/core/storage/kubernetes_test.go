//go:build e2e

package storage

import (
	"errors"
	"testing"

	"github.com/warren-rde/warren/test/kubetest"
)

func TestOnKubernetes(t *testing.T) {
	config := kubetest.Start(t)
	config.QPS = -1
	open := func(namespace, name string) Store {
		s, err := OnKubernetes(config, namespace, name)
		if err != nil {
			t.Error(err)
		}
		return s
	}
	// To take this for a conflict would have Update try for ever.
	if _, err := open("absent", "x").Save(t.Context(), Record{Key: "a"}); !errors.Is(err, ErrUnavailable) {
		t.Errorf("without its namespace: %v", err)
	}
	conform(t, func(name string) Store { return open("default", name) })
}
