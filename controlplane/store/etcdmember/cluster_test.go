package etcdmember

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// newCertDir makes a certificate for localhost that is its own CA.
func newCertDir(t *testing.T) string {
	public, private, err := ed25519.GenerateKey(nil)
	must.Do(t, err)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must.Do(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must.Do(t, err)
	dir := t.TempDir()
	for name, block := range map[string]*pem.Block{
		"ca.crt":  {Type: "CERTIFICATE", Bytes: cert},
		"tls.crt": {Type: "CERTIFICATE", Bytes: cert},
		"tls.key": {Type: "PRIVATE KEY", Bytes: key},
	} {
		must.Do(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
	return dir
}

// A node is a member's place in a test, across restarts.
type node struct {
	*Member
	t      *testing.T
	config Config
	stop   func()

	mu  sync.Mutex
	log strings.Builder
}

// newCluster returns three nodes that are not running.
func newCluster(t *testing.T) []*node {
	t.Parallel()
	ports := new(rig.Rig)
	t.Cleanup(func() { must.Do(t, ports.Close()) })
	first, err := ports.Ports(6)
	must.Do(t, err)
	certs := newCertDir(t)
	var members []string
	var nodes []*node
	for i := range 3 {
		members = append(members, fmt.Sprintf("m%d=https://localhost:%d", i, first+i))
	}
	for i := range 3 {
		n := &node{t: t, stop: func() {}}
		n.config = Config{
			Name: fmt.Sprintf("m%d", i), Members: members, DataDir: t.TempDir(), CertDir: certs,
			Bind: netip.MustParseAddr("127.0.0.1"), ClientPort: uint16(first + 3 + i), Logger: slog.New(slog.NewTextHandler(n, nil)),
		}
		t.Cleanup(func() {
			if n.stop(); t.Failed() {
				t.Logf("the log of %s:\n%s", n.config.Name, n.logged())
			}
		})
		nodes = append(nodes, n)
	}
	return nodes
}

func (n *node) Write(line []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(line)
}

func (n *node) logged() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.String()
}

func (n *node) awaitLog(text string) {
	n.t.Helper()
	must.Await(n.t, n.config.Name+" logs "+text, func() bool { return strings.Contains(n.logged(), text) })
}

func (n *node) start() {
	member, err := New(n.config)
	must.Do(n.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := member.Run(ctx); err != nil {
			n.t.Errorf("%s: %v", member.self.name, err)
		}
	}()
	n.Member, n.stop = member, func() { cancel(); <-done }
}

// start starts the nodes at once and waits until they are ready.
func start(nodes ...*node) {
	for _, n := range nodes {
		n.start()
	}
	awaitReady(nodes...)
}

func awaitReady(nodes ...*node) {
	for _, n := range nodes {
		must.Await(n.t, n.config.Name+" is ready", n.Ready)
	}
}

func (n *node) loseData() {
	n.stop()
	must.Do(n.t, os.RemoveAll(n.config.DataDir))
}

func (n *node) clientURL() string { return fmt.Sprintf("https://localhost:%d", n.config.ClientPort) }

// call retries, as a request fails if it meets an election.
func (n *node) call(request func(context.Context, *clientv3.Client) error) {
	n.t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{n.clientURL()}, TLS: n.clientTLS, Logger: zap.NewNop()})
	must.Do(n.t, err)
	defer client.Close()
	must.Await(n.t, n.config.Name+" answers", func() bool {
		ctx, cancel := context.WithTimeout(n.t.Context(), 5*time.Second)
		defer cancel()
		return request(ctx, client) == nil
	})
}

func (n *node) put(value string) {
	n.t.Helper()
	n.call(func(ctx context.Context, client *clientv3.Client) error {
		_, err := client.Put(ctx, "key", value)
		return err
	})
}

func (n *node) expect(want string) {
	n.t.Helper()
	var got string
	n.call(func(ctx context.Context, client *clientv3.Client) error {
		resp, err := client.Get(ctx, "key")
		if err == nil && resp.Count > 0 {
			got = string(resp.Kvs[0].Value)
		}
		return err
	})
	if got != want {
		n.t.Errorf("%s has %q, want %q", n.config.Name, got, want)
	}
}
