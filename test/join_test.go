package test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestWrongJoinToken(t *testing.T) {
	t.Parallel()
	in := cluster(t)
	g, err := in.cluster.NewGateway(rig.Options{Host: rig.Host{IP: "127.0.0.3"}, Flags: []string{"--join-token", strings.Repeat("wrong", 8)}})
	must.Do(t, err)
	g.Process = in.start(g.Command)
	must.Do(t, g.WaitLog("join token"))
	if _, err := g.AdminGet("/readyz"); err == nil {
		t.Error("the gateway is ready")
	}
	must.Do(t, checkRejected("", g.Addr(g.HTTPPort)))
	g.Kill()

	g.Command.Args = append(g.Command.Args, "--join-token", "short")
	refused(t, in.rig, g.Command, "join token", "32")
}

func TestStrangerOnTheMeshPort(t *testing.T) {
	t.Parallel()
	in := cluster(t)
	var reached atomic.Bool
	w := in.expose(publicHTTP("web", serveHTTP(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) })))
	// It has a gateway's role, from another CA.
	role := &url.URL{Scheme: "spiffe", Host: "warren", Path: "/gateway"}
	foreign := newCert(t, in.rig, newCA(t, in.rig), x509.Certificate{URIs: []*url.URL{role}})

	must.Do(t, checkHandshakeRefused(t, in.agentGateway.Mesh, w.host("web")))
	must.Do(t, checkHandshakeRefused(t, in.agentGateway.Mesh, w.host("web"), foreign.Certificate))
	rigtest.Expect(t, "having reached the app", reached.Load(), false)
	must.Do(t, in.get(w.url("web")).hasStatus(http.StatusOK))
}

// checkHandshakeRefused expects an internal port to end the TLS handshake with an alert.
func checkHandshakeRefused(t *testing.T, addr, host string, certs ...tls.Certificate) error {
	conn := tls.Client(dial(t, addr), &tls.Config{Certificates: certs, InsecureSkipVerify: true}) //nolint:gosec // The server's check is the subject.
	fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", host)
	if got, err := io.ReadAll(conn); len(got) > 0 || !strings.Contains(fmt.Sprint(err), "remote error: tls") {
		return errors.Join(fmt.Errorf("%s gave %q to a stranger, want a failed handshake", addr, got), err)
	}
	return nil
}

// certificateAt returns the certificate that an internal port shows.
func certificateAt(addr string) (*x509.Certificate, error) {
	conn, err := dialFrom("", addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// In TLS 1.3 a client is done before the server has judged it.
	client := tls.Client(conn, &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // It is only looked at.
	if err := client.Handshake(); err != nil {
		return nil, err
	}
	return client.ConnectionState().PeerCertificates[0], nil
}

func TestGatewayCertificatesRenew(t *testing.T) {
	t.Parallel()
	in := cluster(t, "--gateway-cert-lifetime", "6s")
	w := in.expose(echoService(t), publicHTTP("web", serveHTTP(t, mirror)))
	conn, stop := dialEcho(t, w.addr("echo")), checkContinuously(t, w.serving())
	first, err := certificateAt(in.agentGateway.Mesh)
	must.Do(t, err)
	if left := time.Until(first.NotAfter); left > 7*time.Second {
		t.Fatalf("the certificate lasts another %v", left)
	}
	time.Sleep(time.Until(first.NotAfter) + time.Second)
	rigtest.Eventually(t, func() error {
		now, err := certificateAt(in.agentGateway.Mesh)
		if err == nil && time.Now().After(now.NotAfter) {
			err = errors.New("the certificate has expired")
		}
		return err
	})
	stop()
	must.Do(t, echo(conn))

	// A new gateway has no pooled connection, so it checks the renewed one.
	w.entry = in.addGateway("127.0.0.3")
	rigtest.Eventually(t, w.serving())
}

func TestEtcdWithTLSAndPassword(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	ca := newCA(t, r)
	server := newCert(t, r, ca, x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	client := newCert(t, r, ca, x509.Certificate{})
	etcd, err := r.StartEtcd(rig.EtcdOptions{CertFile: server.certFile, KeyFile: server.keyFile, ClientCAFile: ca.certFile})
	must.Do(t, err)
	requirePassword(t, etcd.URL, &tls.Config{RootCAs: ca.pool(), Certificates: []tls.Certificate{client.Certificate}})

	in := clusterOn(t, r, 1, etcd.URL, "--etcd-ca-file", ca.certFile, "--etcd-cert-file", client.certFile, "--etcd-key-file", client.keyFile,
		"--etcd-user", "root", "--etcd-password-file", writeFile(t, r, "password", "sesame\n"))
	dialEcho(t, in.expose(echoService(t)).addr("echo"))

	// Whether it exits or keeps trying, a control plane says what is wrong.
	for cause, flags := range map[string][]string{
		"password":    {"--etcd-password-file", writeFile(t, r, "password", "mistaken\n")},
		"certificate": {"--etcd-ca-file", newCA(t, r).certFile},
	} {
		c, ports := in.cluster.ControlPlanes[0].Command, in.ports(2)
		c.Args = slices.Concat(c.Args, flags, []string{"--listen", rig.Loopback(ports), "--admin-port", fmt.Sprint(ports + 1)})
		must.Do(t, in.start(c).WaitLog("etcd", cause))
	}
}

func requirePassword(t *testing.T, url string, config *tls.Config) {
	t.Helper()
	c, err := clientv3.New(clientv3.Config{Endpoints: []string{url}, TLS: config, Logger: zap.NewNop()})
	must.Do(t, err)
	defer c.Close()
	_, errUser := c.UserAdd(t.Context(), "root", "sesame")
	_, errRole := c.UserGrantRole(t.Context(), "root", "root")
	_, err = c.AuthEnable(t.Context())
	must.Do(t, errors.Join(errUser, errRole, err))
}
