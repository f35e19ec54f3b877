package identity

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/store"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/usertoken"
	"github.com/warren-rde/warren/test/etcdtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func wantErr(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

// replicas loads two authorities concurrently from an empty etcd.
func replicas(t *testing.T, client *clientv3.Client) (a, b *Authority) {
	t.Helper()
	s, err := etcdstore.Open(t.Context(), client)
	wantErr(t, "opening the store", err, nil)
	var loading sync.WaitGroup
	var errA, errB error
	loading.Go(func() { a, errA = Load(t.Context(), s) })
	loading.Go(func() { b, errB = Load(t.Context(), s) })
	loading.Wait()
	wantErr(t, "loading", errors.Join(errA, errB), nil)
	if !a.CA().Equal(b.CA()) || string(a.QUICResetKey()) != string(b.QUICResetKey()) {
		t.Fatal("the replicas have different keys")
	}
	return a, b
}

func TestUserTokens(t *testing.T) {
	a, b := replicas(t, etcdtest.New(t))
	ctx := t.Context()
	issue := func(a *Authority, user string, lifetime time.Duration) string {
		token, _, err := a.IssueUserToken(ctx, user, user == "root", lifetime)
		wantErr(t, "issuing", err, nil)
		return token
	}
	verify := func(what, token string, want error) {
		t.Helper()
		_, err := b.VerifyUserToken(ctx, token)
		wantErr(t, what, err, want)
	}
	first, second, root := issue(a, "alice", time.Hour), issue(a, "alice", time.Hour), issue(a, "root", time.Hour)
	if claims, err := b.VerifyUserToken(ctx, root); err != nil || claims.User != "root" || !claims.Admin {
		t.Errorf("got %+v, %v", claims, err)
	}
	verify("a new token", first, nil)
	verify("an expired token", issue(a, "alice", -time.Second), usertoken.ErrExpired)
	foreign, _ := replicas(t, etcdtest.New(t))
	verify("another installation's token", issue(foreign, "root", time.Hour), usertoken.ErrInvalid)

	_, err := a.RevokeToken(ctx, first+"\n")
	wantErr(t, "revoking", err, nil)
	verify("a token revoked through another replica", first, usertoken.ErrRevoked)
	verify("the user's other token", second, nil)

	_, err = a.RevokeUserTokens(ctx, "alice")
	wantErr(t, "revoking all", err, nil)
	verify("an outdated token", second, usertoken.ErrRevoked)
	verify("a token issued since", issue(a, "alice", time.Hour), nil)
	verify("another user's token", root, nil)
	_, err = a.RevokeToken(ctx, "nonsense")
	wantErr(t, "revoking nonsense", err, ErrUnknownToken)
}

func TestTooManySignOutsRevokeAll(t *testing.T) {
	a, _ := replicas(t, etcdtest.New(t))
	other, _, err := a.IssueUserToken(t.Context(), "alice", false, time.Hour)
	wantErr(t, "issuing", err, nil)
	for range maxSignOuts + 1 {
		_, err = a.VerifyUserToken(t.Context(), other)
		wantErr(t, "her other token", err, nil)
		claims, err := a.NewClaims(t.Context(), "alice", time.Hour)
		wantErr(t, "signing in", err, nil)
		_, err = a.EndLogin(t.Context(), &claims)
		wantErr(t, "signing out", err, nil)
	}
	_, err = a.VerifyUserToken(t.Context(), other)
	wantErr(t, "her other token at last", err, usertoken.ErrRevoked)
}

func TestOnlyLongExpiredRevocationsArePruned(t *testing.T) {
	a, _ := replicas(t, etcdtest.New(t))
	for lifetime, want := range map[time.Duration]bool{time.Hour: true, -time.Hour: true, -2 * pruneMargin: false} {
		id := fmt.Sprint("token", lifetime)
		_, err := a.store.RevokeUserToken(t.Context(), id, time.Now().Add(lifetime))
		wantErr(t, "revoking and pruning", errors.Join(err, a.PruneRevocations(t.Context())), nil)
		if _, kept, err := a.store.UserTokenState(t.Context(), "alice", id); err != nil || kept != want {
			t.Errorf("lifetime %v: kept is %v, %v", lifetime, kept, err)
		}
	}

	// A token may still have an open connection, however long ago it expired.
	token, claims, err := a.IssueUserToken(t.Context(), "alice", false, -2*pruneMargin)
	wantErr(t, "issuing", err, nil)
	_, err = a.RevokeToken(t.Context(), token)
	wantErr(t, "revoking and pruning", errors.Join(err, a.PruneRevocations(t.Context())), nil)
	wantErr(t, "a token that was revoked just now", a.CheckRevoked(t.Context(), claims), usertoken.ErrRevoked)
}

func TestAgentTokens(t *testing.T) {
	client, ctx := etcdtest.New(t), t.Context()
	a, b := replicas(t, client)
	agent, _, err := a.store.(*etcdstore.Store).PutRDEAgent(ctx, &crds.RDEAgent{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "a"}}, nil)
	wantErr(t, "creating", err, nil)
	stored := func() (kept []store.AgentToken) {
		_, err := a.store.UpdateAgentTokens(ctx, agent, func(tokens []store.AgentToken) ([]store.AgentToken, error) {
			kept = tokens
			return tokens, nil
		})
		wantErr(t, "reading tokens", err, nil)
		return kept
	}

	token, _, err := a.IssueAgentToken(ctx, agent)
	wantErr(t, "issuing", err, nil)
	if hash := sha256.Sum256([]byte(token)); !strings.HasPrefix(token, "wra_") || string(stored()[0].SHA256) != string(hash[:]) {
		t.Errorf("token %s is stored as %v", token, stored())
	}

	// Replicas that race lose no token, and stop at the limit.
	var issued atomic.Int32
	var racing sync.WaitGroup
	for _, replica := range []*Authority{a, b} {
		racing.Go(func() {
			for range maxAgentTokens {
				if _, _, err := replica.IssueAgentToken(ctx, agent); err == nil {
					issued.Add(1)
				} else if !errors.Is(err, ErrTooManyTokens) {
					t.Error(err)
				}
			}
		})
	}
	racing.Wait()
	if issued.Load() != maxAgentTokens-1 || len(stored()) != maxAgentTokens {
		t.Fatalf("%d more were issued and %d are stored", issued.Load(), len(stored()))
	}

	_, err = b.RevokeToken(ctx, token)
	wantErr(t, "revoking", err, nil)
	_, err = b.RevokeToken(ctx, token)
	wantErr(t, "revoking twice", err, ErrUnknownToken)
	if len(stored()) != maxAgentTokens-1 {
		t.Errorf("revoking one left %d", len(stored()))
	}
	if _, err = b.RevokeAgentTokens(ctx, agent); err != nil || len(stored()) != 0 {
		t.Errorf("revoking all left %d, %v", len(stored()), err)
	}
}

func TestEtcdCertificateLastsAsLongAsItsOwnCA(t *testing.T) {
	ca, certificate, key, err := NewEtcdCertificate([]string{"etcd", "127.0.0.1"})
	wantErr(t, "issuing", err, nil)
	pair, err := tls.X509KeyPair(certificate, key)
	wantErr(t, "parsing", err, nil)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	for host, usage := range map[string]x509.ExtKeyUsage{"etcd": x509.ExtKeyUsageClientAuth, "127.0.0.1": x509.ExtKeyUsageServerAuth} {
		_, err := pair.Leaf.Verify(x509.VerifyOptions{
			Roots: roots, DNSName: host, KeyUsages: []x509.ExtKeyUsage{usage}, CurrentTime: time.Now().AddDate(caYears, 0, -1),
		})
		wantErr(t, "verifying for "+host, err, nil)
	}
}
