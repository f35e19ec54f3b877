//go:build e2e && linux

package acme

import (
	"crypto/tls"
	"crypto/x509"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestOnlyHostsThatExistAreOrdered(t *testing.T) {
	s := newSite(t)
	s.ca.start()
	const public = "warren.example.test"
	s.up("--public-url", "https://"+public)
	s.waitCertificate(public, nil)
	host := s.addWorkload("first")
	first := s.waitCertificate(host, nil)
	rigtest.Expect(t, "the certificate's names", strings.Join(first.DNSNames, " "), host)
	rigtest.Expect(t, "the same in upper case", must.Get(s.handshake(strings.ToUpper(host), s.ca.trust()))(t).Equal(first), true)

	must.Do(t, s.CLI.Apply(rig.Manifest("plain", "alice", rig.Service{Name: "web", Port: 22, Protocol: "TCP"})))
	for _, name := range []string{"random." + domain, hostOf("nobody"), hostOf("plain"), "other--user-alice-first." + domain, domain} {
		must.Do(t, s.checkBuiltInCA(name))
	}
	// With no order under way there is no answer to a challenge, for a host that exists or not.
	for _, name := range []string{host, hostOf("nobody")} {
		_, err := s.handshake(name, &tls.Config{NextProtos: []string{"acme-tls/1"}})
		if err == nil || !strings.Contains(err.Error(), "no application protocol") {
			t.Errorf("a challenge for %s got %v", name, err)
		}
	}

	// A deleted host loses its certificate, and gets the same one when it is created again.
	must.Get(s.CLI.Output("delete", "first"))(t)
	rigtest.Eventually(t, func() error { return s.checkBuiltInCA(host) })
	s.waitHosts("certified", 1)
	rigtest.Expect(t, "the same certificate", s.waitCertificate(s.addWorkload("first"), nil).Equal(first), true)

	// Any order that the above had caused would have come before this one.
	s.waitCertificate(s.addWorkload("last"), nil)
	rigtest.Expect(t, "orders", s.ca.orders(), 3)
	s.waitHosts("certified", 3)
}

func TestRestart(t *testing.T) {
	s := newSite(t)
	s.ca.start()
	s.up()
	before := map[string]*x509.Certificate{}
	for _, host := range []string{domain, s.addWorkload("kept"), s.addWorkload("damaged")} {
		before[host] = s.waitCertificate(host, nil)
	}
	s.Kill()

	var keys []string
	must.Do(t, filepath.Walk(filepath.Join(s.Dir, "acme"), func(path string, info fs.FileInfo, err error) error {
		// A lock left by the killed process contains only a timestamp.
		if err == nil && info.Mode().Perm()&0o077 != 0 && filepath.Ext(path) != ".lock" {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		if filepath.Ext(path) == ".key" {
			keys = append(keys, path)
		}
		return err
	}))
	rigtest.Expect(t, "the keys of the account and the hosts", len(keys), 4)
	for _, key := range keys {
		if strings.Contains(key, hostOf("damaged")) {
			must.Do(t, os.Truncate(key, 20))
		}
	}

	must.Do(t, s.Start())
	for _, host := range []string{domain, hostOf("kept")} {
		rigtest.Expect(t, "the first handshake has the old certificate", must.Get(s.handshake(host, s.ca.trust()))(t).Equal(before[host]), true)
	}
	s.waitCertificate(hostOf("damaged"), before[hostOf("damaged")])
	must.Do(t, s.WaitLog("WARN", "damaged", "host="+hostOf("damaged")))
	rigtest.Expect(t, "orders", s.ca.orders(), 4)
	rigtest.Expect(t, "accounts", s.ca.accounts(), 1)
}

func TestRenewalLeavesAPrivateWorkloadAsleep(t *testing.T) {
	s := newSite(t)
	s.ca.config["certificateValidityPeriod"] = 10 // Seconds.
	s.ca.start()
	s.up()
	must.Do(t, s.CLI.Apply(`
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata: {name: nap}
spec:
  owner: alice
  ttl: 1s
  services: [{name: web, port: 3000, protocol: HTTP, allowFrom: [192.0.2.0/24]}]
`))
	starts := filepath.Join(s.rig.Dir, "starts")
	agent := s.Agent(must.Get(s.CLI.Token("agent", "nap"))(t))
	agent.Flags = []string{"--", "sh", "-c", `echo start >> "$0"; exec sleep 1000`, starts}
	must.Get(s.rig.Connect(agent))(t)
	must.Get(s.CLI.WaitPhase("nap", "Sleeping"))(t)
	started, public := must.Get(os.ReadFile(starts))(t), s.waitCertificate(domain, nil)

	// The first renewal may have begun while the workload was awake.
	old := s.waitCertificate(hostOf("nap"), s.waitCertificate(hostOf("nap"), nil))
	if renewed := s.waitCertificate(hostOf("nap"), old); !renewed.NotAfter.After(old.NotAfter) {
		t.Errorf("the new certificate ends at %v, and the old one at %v", renewed.NotAfter, old.NotAfter)
	}
	s.waitCertificate(domain, public)
	rigtest.Expect(t, "the phase", must.Get(s.CLI.Get("nap"))(t).Status.Phase, "Sleeping")
	rigtest.Expect(t, "the starts", string(must.Get(os.ReadFile(starts))(t)), string(started))
}
