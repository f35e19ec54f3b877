package etcdmember

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/internal/must"
)

func TestRestarts(t *testing.T) {
	nodes := newCluster(t)
	nodes[0].start()
	nodes[0].awaitLog("cannot join yet")
	start(nodes[1:]...)
	awaitReady(nodes[0])
	nodes[0].put("kept")

	var leader int
	must.Await(t, "one leads", func() bool {
		leader = slices.IndexFunc(nodes, func(n *node) bool { s := n.serving.Load(); return s.Leader() == s.MemberID() })
		return leader >= 0
	})
	server := nodes[leader].serving.Load()
	nodes[leader].stop()
	if server.Leader() == server.MemberID() {
		t.Error("the leader stopped without handing over")
	}
	second, last := nodes[(leader+1)%3], nodes[(leader+2)%3]
	last.expect("kept")

	second.stop()
	if last.Ready() {
		t.Error("a member is ready without a quorum")
	}
	last.stop()

	// It can be stopped though it never became ready.
	last.start()
	last.stop()

	start(nodes...)
	nodes[leader].expect("kept")
}

func TestOneLosesItsData(t *testing.T) {
	nodes := newCluster(t)
	start(nodes...)
	nodes[0].put("kept")
	former := nodes[0].serving.Load().MemberID()

	// While another is away, it must not take the silence for a new cluster.
	nodes[0].loseData()
	nodes[1].stop()
	nodes[0].start()
	nodes[0].awaitLog("asking m1")
	start(nodes[1])
	awaitReady(nodes...)
	nodes[0].expect("kept")
	if nodes[0].serving.Load().MemberID() == former {
		t.Error("it forgot its votes and kept its ID")
	}

	// It is a voter again.
	nodes[2].stop()
	nodes[0].put("new")
	nodes[1].expect("new")
}

func TestInterruptedReplacement(t *testing.T) {
	nodes := newCluster(t)
	start(nodes...)
	nodes[0].put("kept")
	former := nodes[0].serving.Load().MemberID()
	nodes[0].loseData()
	nodes[1].call(func(ctx context.Context, client *clientv3.Client) error {
		if nodes[1].serving.Load().Cluster().Member(former) == nil {
			return nil
		}
		_, err := client.MemberRemove(ctx, uint64(former))
		return err
	})
	start(nodes[0])
	nodes[0].expect("kept")
}

func TestTwoLoseTheirData(t *testing.T) {
	nodes := newCluster(t)
	start(nodes...)
	nodes[2].put("lost")
	nodes[0].loseData()
	nodes[1].loseData()
	nodes[0].start()
	nodes[1].start()
	nodes[0].awaitLog("empty the last one's data directory too")

	nodes[2].loseData()
	nodes[2].start()
	awaitReady(nodes...)
	nodes[2].expect("")
}

func TestGrowsButDoesNotShrink(t *testing.T) {
	nodes := newCluster(t)
	first, three := nodes[0], nodes[0].config.Members
	first.config.Members = three[:1]
	start(first)
	first.put("kept")
	if first.stop(); strings.Contains(first.logged(), "level=ERROR") {
		t.Error("a healthy start and stop logged an error")
	}
	start(nodes...)
	nodes[2].expect("kept")
	first.stop()
	nodes[1].expect("kept")

	alone, err := New(first.config)
	must.Do(t, err)
	if err := alone.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "which --members does not list") {
		t.Errorf("starting alone: %v", err)
	}
}

func TestOnlyTheCAsCertificatesGetIn(t *testing.T) {
	nodes := newCluster(t)
	waiting, serving := nodes[1], nodes[0]
	serving.config.Members = serving.config.Members[:1]
	start(serving)
	waiting.start()
	waiting.awaitLog("cannot join yet")

	anonymous := &tls.Config{RootCAs: serving.clientTLS.RootCAs}
	stranger, err := Config{CertDir: newCertDir(t)}.tlsInfo().ClientConfig()
	must.Do(t, err)
	stranger.RootCAs = anonymous.RootCAs
	moved := &tls.Config{RootCAs: anonymous.RootCAs, Certificates: []tls.Certificate{issueForElsewhere(t, serving.config)}}
	for _, url := range []string{serving.clientURL(), serving.self.url(), waiting.self.url()} {
		for config, want := range map[*tls.Config]bool{serving.clientTLS: true, moved: true, anonymous: false, stranger: false} {
			client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
			resp, err := client.Get(url + "/version")
			if err == nil {
				resp.Body.Close()
			}
			if (err == nil) != want {
				t.Errorf("%s: want access %t, got %v", url, want, err)
			}
		}
	}
}

// issueForElsewhere returns a certificate of the CA that does not name loopback,
// as a member's does not name a pod's new address.
func issueForElsewhere(t *testing.T, config Config) tls.Certificate {
	ca, err := tls.LoadX509KeyPair(config.tlsInfo().CertFile, config.tlsInfo().KeyFile)
	must.Do(t, err)
	public, private, err := ed25519.GenerateKey(nil)
	must.Do(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{{192, 0, 2, 1}}, NotAfter: ca.Leaf.NotAfter}
	cert, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, public, ca.PrivateKey)
	must.Do(t, err)
	return tls.Certificate{Certificate: [][]byte{cert}, PrivateKey: private}
}

func TestBadConfig(t *testing.T) {
	const a, b = "a=https://a:2380", "b=https://b:2380"
	for want, change := range map[string]func(*Config){
		"one or three members, not 2": func(c *Config) { c.Members = []string{a, b} },
		`"a=http://a:2380" is not`:    func(c *Config) { c.Members = []string{"a=http://a:2380"} },
		`"a=https://a" is not`:        func(c *Config) { c.Members = []string{"a=https://a"} },
		`"https://a:2380" is not`:     func(c *Config) { c.Members = []string{"https://a:2380"} },
		"repeats a name or a URL":     func(c *Config) { c.Members = []string{a, b, "c=https://a:2380/"} },
		`whose --name is "z"`:         func(c *Config) { c.Name = "z" },
		"--data-dir is missing":       func(c *Config) { c.DataDir = "" },
		"--cert-dir is missing":       func(c *Config) { c.CertDir = "" },
		"tls.crt":                     func(c *Config) { c.CertDir = t.TempDir() },
		"--client-port":               func(c *Config) { c.ClientPort = 2380 },
	} {
		config := Config{Name: "a", Members: []string{a}, DataDir: "data", CertDir: newCertDir(t), ClientPort: 2379}
		change(&config)
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
