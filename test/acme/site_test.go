//go:build e2e && linux

package acme

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const domain = "dev.warren.test"

// A site is `warrend up` with a CA of its own. Neither has been started.
type site struct {
	*rig.Installation
	t     *testing.T
	rig   *rig.Rig
	ports rig.Site
	ca    *pebble
}

func newSite(t *testing.T) *site {
	t.Helper()
	r := newRig(t)
	ports := must.Get(r.NewSite(1))(t)
	return &site{t: t, rig: r, ports: ports, ca: newPebble(t, r, ports.HTTPSPort)}
}

func (s *site) options(flags ...string) rig.Options {
	return rig.Options{Site: s.ports, Flags: append(s.ca.flags(), flags...)}
}

func (s *site) up(flags ...string) {
	s.t.Helper()
	s.Installation = must.Get(s.rig.Up(s.options(flags...)))(s.t)
}

// addWorkload applies a workload of alice's with a private HTTP service, and returns the service's
// host.
func (s *site) addWorkload(name string) string {
	s.t.Helper()
	must.Do(s.t, s.CLI.Apply(rig.Manifest(name, "alice", rig.Service{Name: "web", Port: 3000, Protocol: "HTTP"})))
	return hostOf(name)
}

func hostOf(workload string) string { return "web--user-alice-" + workload + "." + domain }

func (s *site) handshake(host string, config *tls.Config) (*x509.Certificate, error) {
	config.ServerName = host
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: rig.Timeout}, "tcp", s.Addr(s.HTTPSPort), config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", host, err)
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0], nil
}

// waitCertificate waits until a host has a valid certificate from the CA, other than old.
func (s *site) waitCertificate(host string, old *x509.Certificate) (leaf *x509.Certificate) {
	s.t.Helper()
	rigtest.Eventually(s.t, func() (err error) {
		if leaf, err = s.handshake(host, s.ca.trust()); err == nil && leaf.Equal(old) {
			return fmt.Errorf("%s still has its old certificate", host)
		}
		return err
	})
	return leaf
}

// checkBuiltInCA fails unless a host is served with the certificate from Warren's own CA.
func (s *site) checkBuiltInCA(host string) error {
	_, err := s.handshake(host, must.Get(s.TLS())(s.t))
	return err
}

func (s *site) waitHosts(state string, want float64) {
	s.t.Helper()
	must.Do(s.t, s.WaitMetric(want, "warren_controlplane_acme_hosts", "state="+state))
}
