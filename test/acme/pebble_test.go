//go:build e2e && linux

package acme

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// A pebble is a CA, with a DNS server in which every name is 127.0.0.1. Each start
// forgets all accounts and makes a new root.
type pebble struct {
	*rig.Process
	t   *testing.T
	rig *rig.Rig
	// config may be changed before start.
	config map[string]any

	api, management, dns, dnsManagement string
	// apiCert is the certificate of Pebble's own HTTPS port. root signs the certificates that it
	// issues.
	apiCert string
	root    []byte
}

// newPebble prepares a CA that validates challenges on challengePort.
func newPebble(t *testing.T, r *rig.Rig, challengePort int) *pebble {
	t.Helper()
	port := must.Get(r.Ports(5))(t)
	p := &pebble{
		t: t, rig: r, apiCert: filepath.Join(r.Dir, "pebble.pem"),
		api: rig.Loopback(port), management: rig.Loopback(port + 1), dns: rig.Loopback(port + 2), dnsManagement: rig.Loopback(port + 3),
	}
	key := filepath.Join(r.Dir, "pebble.key")
	must.Get(r.Output(rig.Command{Program: rigtest.Need(t, "openssl"), Args: []string{
		"req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
		"-subj", "/CN=pebble", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", p.apiCert,
	}}))(t)
	p.config = map[string]any{
		"listenAddress": p.api, "managementListenAddress": p.management, "certificate": p.apiCert, "privateKey": key,
		"tlsPort": challengePort, "httpPort": port + 4,
	}
	must.Get(r.Start(rig.Command{Program: rigtest.Need(t, "pebble-challtestsrv"), Args: []string{
		"-dns01", p.dns, "-management", p.dnsManagement, "-defaultIPv6=", "-http01=", "-https01=", "-tlsalpn01=",
	}}))(t)
	p.addRecord(domain, "127.0.0.1")
	return p
}

func (p *pebble) start() {
	t := p.t
	t.Helper()
	config := must.Get(p.rig.WriteFile("pebble.json", must.Get(json.Marshal(map[string]any{"pebble": p.config}))(t)))(t)
	p.Process = must.Get(p.rig.Start(rig.Command{
		Program: rigtest.Need(t, "pebble"), Args: []string{"-strict", "-config", config, "-dnsserver", p.dns},
		// These make Pebble fast and deterministic, and give every order a challenge.
		Env: []string{"PEBBLE_VA_ALWAYS_VALID=0", "PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", "PEBBLE_AUTHZREUSE=0"},
	}))(t)
	trust := must.Get(rig.Site{CAFile: p.apiCert}.TLS())(t)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
	rigtest.Eventually(t, func() (err error) {
		if _, err = readBody(client.Get(p.directory())); err == nil {
			p.root, err = readBody(client.Get("https://" + p.management + "/roots/0"))
		}
		return err
	})
}

func (p *pebble) directory() string { return "https://" + p.api + "/dir" }

// flags returns the flags that make warrend use this CA.
func (p *pebble) flags() []string {
	return []string{"--domain", domain, "--acme-email", "ops@warren.test", "--acme-directory", p.directory(), "--acme-ca-file", p.apiCert}
}

// addRecord gives a host an address in DNS.
func (p *pebble) addRecord(host, ip string) {
	p.t.Helper()
	rigtest.Eventually(p.t, func() error {
		record := fmt.Sprintf(`{"host": %q, "addresses": [%q]}`, host, ip)
		_, err := readBody(http.Post("http://"+p.dnsManagement+"/add-a", "application/json", strings.NewReader(record)))
		return err
	})
}

// trust returns a client configuration that trusts only what it issues.
func (p *pebble) trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(p.root)
	return &tls.Config{RootCAs: roots}
}

// orders counts the orders that were placed, and accounts the accounts that were created.
func (p *pebble) orders() int   { return len(p.Lines("POST /order-plz")) }
func (p *pebble) accounts() int { return len(p.Lines("accounts in memory")) }

func readBody(resp *http.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", resp.Request.URL, resp.Status)
	}
	return io.ReadAll(resp.Body)
}
