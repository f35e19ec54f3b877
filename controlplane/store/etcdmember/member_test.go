package etcdmember

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
)

func TestLoneMemberKeepsItsData(t *testing.T) {
	alone := newCluster(t)[0]
	alone.config.Members = alone.config.Members[:1]
	start(alone)
	alone.put("kept")
	if alone.stop(); alone.Ready() {
		t.Error("it is ready though it has stopped")
	}
	start(alone)
	alone.expect("kept")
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
			if reaches(config, url) != want {
				t.Errorf("%s: want access %t", url, want)
			}
		}
	}
}

func reaches(config *tls.Config, url string) bool {
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	resp, err := client.Get(url + "/version")
	return err == nil && resp.Body.Close() == nil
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
