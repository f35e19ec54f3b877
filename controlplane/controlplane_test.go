package controlplane

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/controlplane/auth/httpscert"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/datadir"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
)

const studio = "user-alice-studio"

func wantCode(t *testing.T, what string, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func routesPort(port int32) func(proxyconfig.Change) bool {
	return func(c proxyconfig.Change) bool {
		for _, listener := range c.Listeners {
			if listener != nil && int32(listener.Port) == port {
				return true
			}
		}
		return false
	}
}

func certifies(roots *x509.CertPool, host string) func(proxyconfig.Change) bool {
	return func(c proxyconfig.Change) bool {
		for _, secret := range c.Secrets {
			if secret.Certificate != nil {
				_, err := secret.Certificate.Leaf.Verify(x509.VerifyOptions{Roots: roots})
				return err == nil && strings.Contains(fmt.Sprint(secret.Certificate.Leaf.DNSNames, secret.Certificate.Leaf.IPAddresses), host)
			}
		}
		return false
	}
}

func TestWorkloadFromApplyToDelete(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.New(t)
	config := testConfig(t, etcd)
	config.ExtraHosts = []string{"192.0.2.7"}
	config.PortFree = func(port uint16, _ bool) bool { return port == 2345 }
	r, s := start(t, config), openStore(t, etcd)
	g := newGateway(r, "edge")
	g.follow(r)

	agent := g.apply(r, "studio")
	if port := awaitPhase(t, s, "studio", crds.PhasePending).Status.Services[0].Port; port != 2345 {
		t.Errorf("got port %d, which another program holds", port)
	}
	g.await("the port is routed", routesPort(2345))
	ca, err := os.ReadFile(filepath.Join(config.ClientDir, "ca.pem"))
	must.Do(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	for _, host := range []string{"*.localhost", "::1", "192.0.2.7", "web--" + studio + ".localhost"} {
		g.await("the certificate names "+host, certifies(roots, host))
	}

	connected := session("s1", agent)
	connected.AgentHost = "lap\x1btop"
	connected.Services = map[string]gatewaypb.ServiceState{"ssh": gatewaypb.ServiceState_SERVICE_STATE_LISTENING}
	stream := g.report(r, connected)
	g.awaitSessions(studio, "s1")
	got := awaitPhase(t, s, "studio", crds.PhaseReady).Status
	if *got.Agent != (crds.AgentStatus{Host: "laptop", Transport: "quic", Gateway: "edge"}) || got.Services[0].State != crds.ServiceListening {
		t.Errorf("the status is %+v with agent %+v", got, got.Agent)
	}

	must.Do(t, stream.exchange(&gatewaypb.ReportRequest{State: &gatewaypb.GatewayState{ListenErrors: map[uint32]string{2345: "in use"}}}))
	must.Await(t, "the listen error shows", func() bool {
		return strings.Contains(fmt.Sprint(awaitPhase(t, s, "studio", crds.PhaseReady).Status.Conditions), "2345 for service ssh: in use")
	})

	must.Do(t, stream.exchange(&gatewaypb.ReportRequest{Goodbye: true}))
	if left, err := etcd.Get(t.Context(), "/warren/sessions/", clientv3.WithPrefix()); err != nil || left.Count != 0 {
		t.Errorf("after a goodbye: %v, %v", left, err)
	}
	g.awaitSessions(studio, "")
	awaitPhase(t, s, "studio", crds.PhaseOffline)

	if status, answer := g.call(r, http.MethodDelete, "studio", nil); status != http.StatusOK {
		t.Fatalf("DELETE: %d %s", status, answer)
	}
	g.await("the workload is gone", func(c proxyconfig.Change) bool { return c.Clusters[studio] == nil && !routesPort(2345)(c) })
	must.Do(t, r.stop())
}

func TestRestartKeepsPortsKeysAndToken(t *testing.T) {
	t.Parallel()
	path := t.TempDir()
	run := func(ports string, first bool) (summary string) {
		dir, err := datadir.Open(t.Context(), path, slog.New(slog.NewTextHandler(t.Output(), nil)))
		must.Do(t, err)
		defer dir.Close()
		config := testConfig(t, dir.Client)
		config.ClientDir, config.TCPPorts = path, ports
		r, s := start(t, config), openStore(t, dir.Client)
		defer r.stop() //nolint:errcheck // Other tests check it.
		g := newGateway(r, "edge")
		g.follow(r)

		// The leader reviews in order, so after the newest it has seen them all.
		names := []string{"later"}
		if first {
			names = []string{"a", "b", "c"}
		}
		for _, name := range names {
			g.apply(r, name)
			awaitPhase(t, s, name, crds.PhasePending)
		}
		for _, name := range []string{"a", "b", "c"} {
			agent := awaitPhase(t, s, name, crds.PhasePending)
			g.await("the port is routed", routesPort(agent.Status.Services[0].Port))
			stored, err := dir.Client.Get(t.Context(), "/warren/status/"+string(agent.UID))
			must.Do(t, err)
			summary += fmt.Sprintln(name, "has port", agent.Status.Services[0].Port, "since revision", stored.Kvs[0].ModRevision)
		}
		client, err := clientconfig.Load(path)
		must.Do(t, err)
		return summary + fmt.Sprint(client)
	}
	if before, after := run("2000-2999", true), run("3000-3999", false); before != after {
		t.Errorf("before the restart:\n%s\nafter:\n%s", before, after)
	}
}

func TestSessionsMoveToAnotherReplica(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		etcd := etcdtest.New(t)
		a, b := start(t, memoryConfig(t, etcd)), start(t, memoryConfig(t, etcd))
		mover, other := newGateway(a, "mover"), newGateway(a, "other")
		other.follow(b)
		agent := mover.apply(b, "studio")
		old := mover.report(a, session("older", agent))
		other.report(b, session("newer", agent))
		other.awaitSessions(studio, "newer,older")
		before, err := etcd.Get(t.Context(), "/warren/sessions/mover/older")
		must.Do(t, err)

		adopted := mover.report(b, session("older", agent))
		wantCode(t, "a late write on the old stream", old.exchange(&gatewaypb.ReportRequest{EndedSessionIds: []string{"older"}}), codes.Aborted)

		// A broken stream leaves its sessions, so the next one finds them too.
		adopted.abort()
		adopted = mover.report(a, session("older", agent))
		after, err := etcd.Get(t.Context(), "/warren/sessions/mover/older")
		must.Do(t, err)
		if len(after.Kvs) != 1 || after.Kvs[0].ModRevision != before.Kvs[0].ModRevision {
			t.Fatalf("the session went from %v to %v", before.Kvs, after.Kvs)
		}

		// The other gateway's lease is by now the one that would run out first.
		adopted.abort()
		other.awaitSessions(studio, "newer")
	})
}

func TestLeadershipPassesOn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		etcd := etcdtest.New(t)
		a, s := start(t, memoryConfig(t, etcd)), openStore(t, etcd)
		must.Await(t, "a leads", a.leads)
		b := start(t, memoryConfig(t, etcd))
		g := newGateway(a, "edge")
		xdsEnd, stream := g.follow(a), g.report(a)
		g.apply(b, "first")
		g.awaitSessions("user-alice-first", "")
		if b.leads() {
			t.Error("both lead")
		}

		must.Do(t, a.stop())
		wantCode(t, "xDS at shutdown", xdsEnd(), codes.Unavailable)
		_, err := stream.Recv()
		wantCode(t, "Report at shutdown", err, codes.Unavailable)
		if a.Ready() || a.leads() {
			t.Error("the stopped replica is ready or leads")
		}
		g.apply(b, "second")
		awaitPhase(t, s, "second", crds.PhasePending)

		_, err = etcd.Delete(t.Context(), election.Key)
		must.Do(t, err)
		g.apply(b, "third")
		awaitPhase(t, s, "third", crds.PhasePending)
	})
}

func TestReplicaThatLosesEtcdTurnsGatewaysAway(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		etcd := etcdtest.Serve(t)
		remote, direct := etcd.Dial(t), etcd.Dial(t).Client
		s := openStore(t, direct)

		heal := remote.Cut()
		a := launch(t, memoryConfig(t, remote.Client))
		b := start(t, memoryConfig(t, direct))
		if a.Ready() {
			t.Fatal("it is ready without ever having reached etcd")
		}
		heal()
		must.Await(t, "a is ready", a.Ready)
		must.Do(t, b.stop())
		must.Await(t, "a leads", a.leads)
		b = start(t, memoryConfig(t, direct))
		g := newGateway(a, "edge")
		agent := g.apply(a, "studio")
		xdsEnd, stream := g.follow(a), g.report(a, session("s1", agent))
		g.awaitSessions(studio, "s1")

		heal = remote.Cut()
		wantCode(t, "the running xDS stream", xdsEnd(), codes.Unavailable)
		_, err := stream.Recv()
		wantCode(t, "the running Report stream", err, codes.Unavailable)
		wantCode(t, "a new xDS stream", g.follow(a)(), codes.Unavailable)
		wantCode(t, "a new Report stream", g.openReport(a).exchange(g.hello()), codes.Unavailable)
		if a.Ready() {
			t.Error("it is ready without etcd")
		}
		g.report(b, session("s1", agent))
		if status, answer := g.call(a, http.MethodGet, "studio", nil); status != http.StatusServiceUnavailable {
			t.Errorf("GET without etcd: %d %s", status, answer)
		}
		g.apply(b, "meanwhile")
		port := awaitPhase(t, s, "meanwhile", crds.PhasePending).Status.Services[0].Port

		heal()
		must.Await(t, "a is ready again", a.Ready)
		g.follow(a)
		g.await("a has caught up", routesPort(port))
		g.awaitSessions(studio, "s1")
	})
}

func TestNewerFormatStopsAReplica(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		etcd := etcdtest.New(t)
		r := start(t, memoryConfig(t, etcd))
		_, err := etcd.Put(t.Context(), "/warren/format", "2")
		must.Do(t, err)
		must.Await(t, "it is unready", func() bool { return !r.Ready() })
		if err := r.stop(); !errors.Is(err, store.ErrIncompatible) {
			t.Errorf("the running replica: %v", err)
		}
		server, err := New(memoryConfig(t, etcd))
		must.Do(t, err)
		if err := server.Run(t.Context()); !errors.Is(err, store.ErrIncompatible) {
			t.Errorf("a new replica: %v", err)
		}
	})
}

func loadAuthority(t *testing.T, etcd *clientv3.Client) *identity.Authority {
	authority, err := identity.Load(t.Context(), openStore(t, etcd))
	must.Do(t, err)
	return authority
}

func TestCertificateFilesReachGateways(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		config, dir := memoryConfig(t, etcdtest.New(t)), t.TempDir()
		config.TLSCertFile, config.TLSKeyFile = filepath.Join(dir, "cert"), filepath.Join(dir, "key")
		foreign, roots := loadAuthority(t, etcdtest.New(t)), x509.NewCertPool()
		roots.AddCert(foreign.CA())
		write := func(host string) {
			pair, err := httpscert.NewIssued(foreign, []string{host}).Pair(nil)
			must.Do(t, err)
			must.Do(t, errors.Join(os.WriteFile(config.TLSCertFile, pair.Certificate, 0o600), os.WriteFile(config.TLSKeyFile, pair.Key, 0o600)))
		}
		write("old.test")
		r := start(t, config)
		g := newGateway(r, "edge")
		g.follow(r)
		g.await("the first certificate arrives", certifies(roots, "old.test"))
		write("new.test")
		g.await("the second certificate arrives", certifies(roots, "new.test"))
	})
}

func TestClientDirReplacesOnlyATokenThatWillNotDo(t *testing.T) {
	t.Parallel()
	authority, dir, ctx := loadAuthority(t, etcdtest.New(t)), t.TempDir(), t.Context()
	const day = 24 * time.Hour
	for name, tt := range map[string]struct {
		admin, revoked, kept bool
		left                 time.Duration
	}{
		"good":             {admin: true, left: 200 * day, kept: true},
		"old":              {admin: true, left: 100 * day},
		"revoked":          {admin: true, left: 200 * day, revoked: true},
		"no administrator": {left: 200 * day},
	} {
		token, _, err := authority.IssueUserToken(ctx, "admin", tt.admin, tt.left)
		must.Do(t, err)
		if tt.revoked {
			_, err = authority.RevokeToken(ctx, token)
			must.Do(t, err)
		}
		must.Do(t, clientconfig.Write(filepath.Join(dir, "config"), clientconfig.Config{Server: "http://old", Token: token}))
		must.Do(t, writeClientDir(ctx, authority, dir, "http://new"))

		config, err := clientconfig.Load(dir)
		must.Do(t, err)
		claims, err := authority.VerifyUserToken(ctx, config.Token)
		must.Do(t, err)
		if (config.Token == token) != tt.kept || config.Server != "http://new" || !claims.Admin || time.Until(claims.Expires) < 199*day {
			t.Errorf("%s: kept is %v, for %s, with %+v", name, config.Token == token, config.Server, claims)
		}
	}
}

// A namespace that became readable after the view had caught up would seem to have no RDEAgents.
func TestTermChoosesItsNamespacesBeforeItCatchesUp(t *testing.T) {
	etcd := etcdtest.New(t)
	server := must.Get(New(testConfig(t, etcd)))(t)
	server.store = openStore(t, etcd)
	server.backend.namespaces = func(context.Context) ([]string, error) { return nil, store.ErrUnavailable }
	if err := (&term{Server: server}).run(t.Context()); !errors.Is(err, store.ErrUnavailable) {
		t.Errorf("the term ended with %v", err)
	}
}
