package httpscert

import (
	"bytes"
	"crypto/x509"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
)

func newIssued(t *testing.T) *Issued {
	s, err := etcdstore.Open(t.Context(), etcdtest.New(t))
	must.Do(t, err)
	authority, err := identity.Load(t.Context(), s)
	must.Do(t, err)
	return NewIssued(authority, []string{"localhost", "::1"})
}

func issue(t *testing.T, issued *Issued, exact ...string) *Pair {
	pair, err := issued.Pair(exact)
	must.Do(t, err)
	return pair
}

func TestIssued(t *testing.T) {
	issued := newIssued(t)
	first := issue(t, issued)
	if issue(t, issued) != first {
		t.Error("it was reissued for no reason")
	}
	second := issue(t, issued, "a.localhost")
	leaf, err := second.parseLeaf()
	must.Do(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(issued.authority.CA())
	for host, want := range map[string]bool{"localhost": true, "::1": true, "a.localhost": true, "b.localhost": false} {
		if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); (err == nil) != want {
			t.Errorf("verifying for %s: %v", host, err)
		}
	}
	if len(leaf.URIs) != 0 || time.Until(issued.renewAt) > time.Until(leaf.NotAfter)/2 {
		t.Errorf("it has roles %v, expires %v and is renewed %v", leaf.URIs, leaf.NotAfter, issued.renewAt)
	}
	issued.renewAt = time.Now().Add(-time.Second)
	if issue(t, issued, "a.localhost") == second {
		t.Error("it was not renewed when due")
	}
}

func TestFiles(t *testing.T) {
	issued, dir := newIssued(t), t.TempDir()
	old, next := issue(t, issued, "old.test"), issue(t, issued, "next.test")
	certFile, keyFile := filepath.Join(dir, "cert"), filepath.Join(dir, "key")
	write := func(p Pair) {
		must.Do(t, errors.Join(os.WriteFile(certFile, p.Certificate, 0o600), os.WriteFile(keyFile, p.Key, 0o600)))
	}
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, nil))
	if _, err := OpenFiles(certFile, keyFile, logger); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("without files: %v", err)
	}
	write(*old)
	files, err := OpenFiles(certFile, keyFile, logger)
	must.Do(t, err)
	serving := func(want *Pair) bool {
		got, _ := files.Pair(nil)
		return bytes.Equal(got.Certificate, want.Certificate) && bytes.Equal(got.Key, want.Key)
	}

	for name, bad := range map[string]Pair{
		"mismatched":   {next.Certificate, old.Key},
		"empty":        {nil, next.Key},
		"half a key":   {next.Certificate, next.Key[:100]},
		"half a chain": {slices.Concat(next.Certificate, old.Certificate[:100]), next.Key},
	} {
		write(bad)
		if _, err := OpenFiles(certFile, keyFile, logger); err == nil || !strings.Contains(err.Error(), certFile) {
			t.Errorf("%s at start: %v", name, err)
		}
		log.Reset()
		for range 3 {
			if files.poll() || !serving(old) {
				t.Errorf("%s: it replaced the old pair", name)
			}
		}
		if n := strings.Count(log.String(), "\n"); n != 1 {
			t.Errorf("%s: %d lines were logged:\n%s", name, n, &log)
		}
	}
	write(*next)
	if !files.poll() || !serving(next) || files.poll() {
		t.Error("a good pair should be loaded, once")
	}
}
