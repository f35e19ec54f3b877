package etcd

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func wantErr(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

func open(t *testing.T, client *clientv3.Client) *Store {
	t.Helper()
	s, err := Open(t.Context(), client)
	must.Do(t, err)
	return s
}

func manifest(namespace, name string, port int32) *crds.RDEAgent {
	return &crds.RDEAgent{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       crds.RDEAgentSpec{Owner: "alice", Services: []crds.Service{{Name: "ssh", Port: port, Protocol: crds.ProtocolTCP}}},
	}
}

// create returns a write that makes the new RDEAgent Ready.
func create(t *testing.T, s *Store, namespace, name string) store.StatusWrite {
	t.Helper()
	agent, revision, err := s.PutRDEAgent(t.Context(), manifest(namespace, name, 22), nil)
	must.Do(t, err)
	return store.StatusWrite{Agent: agent, Created: revision, Status: crds.RDEAgentStatus{Phase: crds.PhaseReady}}
}

// openFollowed returns a Store with a subscriber, which writers of status wait for.
func openFollowed(t *testing.T) *Store {
	s := open(t, etcdtest.New(t))
	var following sync.WaitGroup
	following.Go(func() { _ = s.Follow(t.Context(), nullSubscriber{}, slog.New(slog.DiscardHandler)) })
	t.Cleanup(following.Wait)
	return s
}

type nullSubscriber struct{}

func (nullSubscriber) Apply([]store.Change) {}
func (nullSubscriber) Connected()           {}
func (nullSubscriber) Disconnected()        {}

// newStatusWriter returns a new writer's Write.
func newStatusWriter(t *testing.T, s *Store) func(...store.StatusWrite) error {
	t.Helper()
	w := must.Get(s.NewStatusWriter(t.Context(), modified("/deposed", 0)))(t)
	return func(writes ...store.StatusWrite) error {
		_, err := w.Write(t.Context(), writes)
		return err
	}
}

func count(t *testing.T, s *Store, under string) int {
	t.Helper()
	kvs, _, err := s.list(t.Context(), under)
	must.Do(t, err)
	return len(kvs)
}

func TestNewerFormatIsRefused(t *testing.T) {
	client := etcdtest.New(t)
	put, err := client.Put(t.Context(), formatKey, "2")
	must.Do(t, err)
	_, err = Open(t.Context(), client)
	wantErr(t, "opening", err, store.ErrIncompatible)
	if got, _ := client.Get(t.Context(), formatKey); got.Header.Revision != put.Header.Revision {
		t.Error("the refused etcd was written to")
	}
}

func TestSilentEtcdIsUnavailable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote := etcdtest.Serve(t).Dial(t)
		s := open(t, remote.Client)
		heal := remote.Cut()
		_, err := s.GetRDEAgent(t.Context(), "default", "a")
		wantErr(t, "while cut off", err, store.ErrUnavailable)
		heal()
		_, err = s.GetRDEAgent(t.Context(), "default", "a")
		wantErr(t, "afterwards", err, store.ErrNotFound)
	})
}

func TestRDEAgentLifecycle(t *testing.T) {
	s, ctx := openFollowed(t), t.Context()
	write := create(t, s, "default", "a")
	first := write.Agent
	if first.UID == "" || first.Generation != 1 || first.CreationTimestamp.IsZero() {
		t.Errorf("created as %+v", first.ObjectMeta)
	}
	_, _, err := s.PutRDEAgent(ctx, manifest("default", "a", 22), nil)
	wantErr(t, "creating it twice", err, store.ErrConflict)

	must.Do(t, newStatusWriter(t, s)(write))
	read, err := s.GetRDEAgent(ctx, "default", "a")
	must.Do(t, err)
	if read.Status.Phase != crds.PhaseReady || read.ResourceVersion != first.ResourceVersion {
		t.Errorf("after a status write: phase %s, version %s (was %s)", read.Status.Phase, read.ResourceVersion, first.ResourceVersion)
	}

	same, revision, err := s.PutRDEAgent(ctx, manifest("default", "a", 22), read)
	if err != nil || same.ResourceVersion != first.ResourceVersion || revision != write.Created {
		t.Errorf("an unchanged put gave revision %d, %v", revision, err)
	}
	labelled := manifest("default", "a", 22)
	labelled.Labels, labelled.UID = map[string]string{"a": "b"}, "chosen-by-the-client"
	second, _, err := s.PutRDEAgent(ctx, labelled, read)
	must.Do(t, err)
	if second.Generation != 1 || second.UID != first.UID || second.ResourceVersion == first.ResourceVersion {
		t.Errorf("after labelling: %+v", second.ObjectMeta)
	}
	third, _, err := s.PutRDEAgent(ctx, manifest("default", "a", 23), second)
	must.Do(t, err)
	if third.Generation != 2 || !third.CreationTimestamp.Equal(&first.CreationTimestamp) {
		t.Errorf("after changing the spec: %+v", third.ObjectMeta)
	}

	_, _, err = s.PutRDEAgent(ctx, manifest("default", "a", 24), second)
	wantErr(t, "a stale put", err, store.ErrConflict)
	_, _, err = s.PutRDEAgent(ctx, labelled, second)
	wantErr(t, "a stale put that changes nothing", err, store.ErrConflict)
	_, err = s.DeleteRDEAgent(ctx, second)
	wantErr(t, "a stale delete", err, store.ErrConflict)

	addToken := func([]store.AgentToken) ([]store.AgentToken, error) {
		return []store.AgentToken{{SHA256: []byte("x")}}, nil
	}
	_, err = s.UpdateAgentTokens(ctx, third, addToken)
	must.Do(t, err)
	_, err = s.DeleteRDEAgent(ctx, third)
	must.Do(t, err)
	if n := count(t, s, rdeAgentsPrefix) + count(t, s, statusPrefix) + count(t, s, agentTokensPrefix); n != 0 {
		t.Errorf("%d keys outlived the RDEAgent", n)
	}
	if create(t, s, "default", "a").Agent.UID == first.UID {
		t.Error("the recreated RDEAgent has the old UID")
	}
	_, err = s.UpdateAgentTokens(ctx, third, addToken)
	wantErr(t, "a token for the deleted RDEAgent", err, store.ErrNotFound)
}

func TestListPages(t *testing.T) {
	s := open(t, etcdtest.New(t))
	for _, key := range []string{"a/x", "a/x-1", "a/y", "a-b/x", "b/x"} {
		namespace, name, _ := strings.Cut(key, "/")
		create(t, s, namespace, name)
	}
	for _, tt := range []struct{ namespace, after, want string }{
		{"", "", "[a-b/x a/x][a/x-1 a/y][b/x]"},
		{"a", "", "[a/x a/x-1][a/y]"},
		{"b", "a/x", "[b/x]"},
		{"a", "b/a", "[]"},
		{"none", "", "[]"},
	} {
		got := ""
		for after, more := tt.after, true; more; more = after != "" {
			page, next, err := s.ListRDEAgents(t.Context(), tt.namespace, after, 2)
			must.Do(t, err)
			var keys []string
			for _, agent := range page {
				keys = append(keys, agent.Namespace+"/"+agent.Name)
			}
			got, after = got+fmt.Sprint(keys), next
		}
		if got != tt.want {
			t.Errorf("namespace %q after %q: got %s, want %s", tt.namespace, tt.after, got, tt.want)
		}
	}
}

func TestStatusWritesFitEtcdsLimits(t *testing.T) {
	s := openFollowed(t)
	var writes []store.StatusWrite
	for i := range maxOps + 30 {
		write := create(t, s, "default", fmt.Sprint("a", i))
		if i >= maxOps {
			write.Status.Conditions = []metav1.Condition{{Message: strings.Repeat("x", 100<<10)}}
		}
		writes = append(writes, write)
	}
	must.Do(t, newStatusWriter(t, s)(writes...))
	agents, _, err := s.ListRDEAgents(t.Context(), "", "", 1000)
	must.Do(t, err)
	if len(agents) != len(writes) || slices.ContainsFunc(agents, func(a *crds.RDEAgent) bool { return a.Status.Phase != crds.PhaseReady }) {
		t.Errorf("not all of %d RDEAgents are listed as Ready", len(writes))
	}
}

func TestStatusWritesAreFenced(t *testing.T) {
	s, ctx := openFollowed(t), t.Context()
	kept, recreated := create(t, s, "default", "kept"), create(t, s, "default", "recreated")
	abandoned, writer := newStatusWriter(t, s), newStatusWriter(t, s)
	wantErr(t, "a write from before the last barrier", abandoned(kept), store.ErrConflict)

	_, err := s.DeleteRDEAgent(ctx, recreated.Agent)
	must.Do(t, err)
	successor := create(t, s, "default", "recreated")
	must.Do(t, writer(recreated, kept))
	if count(t, s, statusPrefix) != 1 || count(t, s, statusPrefix+string(kept.Agent.UID)) != 1 {
		t.Error("exactly the RDEAgent that still exists should have got its status")
	}

	_, err = s.client.Put(ctx, "/deposed", "")
	must.Do(t, err)
	wantErr(t, "a deposed leader's write", writer(successor), store.ErrConflict)
	_, err = s.NewStatusWriter(ctx, modified("/deposed", 0))
	wantErr(t, "a deposed leader's barrier", err, store.ErrConflict)
	if count(t, s, statusPrefix) != 1 {
		t.Error("a refused write was stored")
	}
}

func TestRegistrationIsAdoptedAndFenced(t *testing.T) {
	s, ctx := open(t, etcdtest.New(t)), t.Context()
	sessions := map[string]*store.Session{}
	for i := range pageSize + 1 {
		sessions[fmt.Sprint(i)] = &store.Session{AgentID: "same"}
	}
	old, err := s.Register(ctx, "g")
	must.Do(t, err)
	must.Do(t, old.Replace(ctx, &store.Gateway{}, sessions))
	neighbour, err := s.Register(ctx, "g2")
	must.Do(t, err)
	must.Do(t, neighbour.Replace(ctx, &store.Gateway{}, map[string]*store.Session{"0": {}}))
	keys := []string{sessionsPrefix + "g/0", sessionsPrefix + "g/1", sessionsPrefix + "g/2", sessionsPrefix + "g/new"}
	before, err := s.read(ctx, keys...)
	must.Do(t, err)

	adopter, err := s.Register(ctx, "g")
	must.Do(t, err)
	wantErr(t, "the old stream's KeepAlive", old.KeepAlive(ctx), store.ErrConflict)
	sessions["1"], sessions["new"] = &store.Session{AgentID: "changed"}, &store.Session{}
	delete(sessions, "2")
	must.Do(t, adopter.Replace(ctx, &store.Gateway{}, sessions))
	wantErr(t, "the old stream's write", old.Update(ctx, nil, map[string]*store.Session{"0": nil}), store.ErrConflict)
	wantErr(t, "the old stream's goodbye", old.Leave(ctx), store.ErrConflict)

	after, err := s.read(ctx, keys...)
	must.Do(t, err)
	if after[0].GetModRevision() != before[0].ModRevision {
		t.Error("an unchanged session was rewritten")
	}
	if after[1].GetCreateRevision() != before[1].CreateRevision || !strings.Contains(string(after[1].Value), "changed") {
		t.Errorf("the changed session went from %v to %v", before[1], after[1])
	}
	if after[2] != nil || after[3].GetLease() != before[0].Lease {
		t.Errorf("the ended session is %v and the new one %v", after[2], after[3])
	}

	must.Do(t, adopter.Leave(ctx))
	if count(t, s, sessionsPrefix) != 1 || count(t, s, gatewaysPrefix) != 1 || count(t, s, reportersPrefix) != 1 {
		t.Error("exactly the other gateway's keys should be left")
	}
}

func TestEtcdServesOneInstallation(t *testing.T) {
	cluster, plain := open(t, etcdtest.New(t)), open(t, etcdtest.New(t))
	must.Do(t, cluster.ServeKubernetes(t.Context(), "warren.a"))
	must.Do(t, cluster.ServeKubernetes(t.Context(), "warren.a"))
	wantErr(t, "another installation", cluster.ServeKubernetes(t.Context(), "warren.b"), store.ErrIncompatible)
	_, err := cluster.EnsureKeys(t.Context(), store.Keys{})
	wantErr(t, "keys in the etcd of a Kubernetes installation", err, store.ErrIncompatible)

	_, err = plain.EnsureKeys(t.Context(), store.Keys{})
	must.Do(t, err)
	wantErr(t, "Kubernetes on an etcd that has keys", plain.ServeKubernetes(t.Context(), "warren.a"), store.ErrIncompatible)
}

func TestTokenUpdateMeetsOtherWriters(t *testing.T) {
	s, ctx := open(t, etcdtest.New(t)), t.Context()
	agent := create(t, s, "default", "a").Agent
	add := func(hash string, meanwhile func()) error {
		_, err := s.UpdateAgentTokens(ctx, agent, func(tokens []store.AgentToken) ([]store.AgentToken, error) {
			meanwhile()
			return append(tokens, store.AgentToken{SHA256: []byte(hash)}), nil
		})
		return err
	}
	must.Do(t, add("x", sync.OnceFunc(func() { must.Do(t, add("y", func() {})) })))
	for _, hash := range []string{"x", "y"} {
		must.Get(s.RemoveAgentToken(ctx, []byte(hash)))(t)
	}
	_, err := s.RemoveAgentToken(ctx, []byte("x"))
	wantErr(t, "removing a token twice", err, store.ErrNotFound)
	if kv := must.Get(s.get(ctx, agentTokensPrefix+string(agent.UID)))(t); string(kv.Value) != "[]" {
		t.Errorf("no tokens are stored as %s", kv.Value)
	}

	err = add("z", sync.OnceFunc(func() {
		must.Get(s.DeleteRDEAgent(ctx, agent))(t)
		create(t, s, "default", "a")
	}))
	wantErr(t, "a token for an RDEAgent that was replaced meanwhile", err, store.ErrNotFound)
	if count(t, s, agentTokensPrefix) != 0 {
		t.Error("tokens outlived their RDEAgent")
	}
}
