package etcd

import (
	"fmt"
	"testing"

	"github.com/warren-rde/warren/test/etcdtest"
)

func TestInstallation(t *testing.T) {
	s := open(t, etcdtest.New(t))
	for key, value := range map[string]string{
		"leader":  `{"node_id": "control-1"}`,
		"nodes/b": `{"problem": "no hook"}`,
		"nodes/a": `{}`,
		"nodes/c": `damaged`,
	} {
		if _, err := s.client.Put(t.Context(), "/scale-to-zero/"+key, value); err != nil {
			t.Fatal(err)
		}
	}
	installation, err := s.Installation(t.Context())
	got := installation.Leader.Name
	for _, node := range installation.Nodes {
		got += fmt.Sprintf(" %s(%s)", node.Name, node.Problem)
	}
	if want := "control-1 a() b(no hook)"; err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}
