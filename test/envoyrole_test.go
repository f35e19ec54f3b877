package test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/pires/go-proxyproto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// The test holds the files of envoy-bootstrap, and needs no Envoy.
func TestWhatAnEnvoysCertificateOpens(t *testing.T) {
	t.Parallel()
	in := cluster(t)
	w := in.expose(echoService(t), privateHTTP("web", serveText(t, "web")))
	dir := filepath.Join(in.rig.Dir, "envoy")
	mentions(t, in.warren("envoy-bootstrap", "--out", dir), in.cluster.ControlPlanes[0].Addr)
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "envoy.crt"), filepath.Join(dir, "envoy.key"))
	must.Do(t, err)
	as := func(protocol string, certificates ...tls.Certificate) *tls.Config {
		return &tls.Config{InsecureSkipVerify: true, Certificates: certificates, NextProtos: []string{protocol}} //nolint:gosec // The server is what is tested.
	}
	forward := func(port int, config *tls.Config) error {
		raw := dial(t, in.agentGateway.Mesh)
		_, err := proxyproto.HeaderProxyFromAddrs(2, raw.LocalAddr(), &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}).WriteTo(raw)
		return errors.Join(err, echo(tls.Client(raw, config)))
	}
	port := w.status.Service("echo").Port
	must.Do(t, forward(port, as("warren-tcp/1", pair)))
	rigtest.Expect(t, "a PROXY header without a certificate working", forward(port, as("warren-tcp/1")) == nil, false)
	rigtest.Expect(t, "a port that no service has working", forward(in.agentGateway.HTTPPort, as("warren-tcp/1", pair)) == nil, false)

	get := func(addr, host, path string) reply {
		conn := tls.Client(dial(t, addr), as("http/1.1", pair))
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, host)
		return read(http.ReadResponse(bufio.NewReader(conn), nil))
	}
	must.Do(t, get(in.agentGateway.Mesh, w.host("web"), "/").hasStatus(http.StatusUnauthorized))
	must.Do(t, get(in.cluster.ControlPlanes[0].Addr, "localhost", "/").hasStatus(http.StatusForbidden))

	// Streams in the gateways' own protocol are taken to have been checked.
	refusals := in.metric(in.agentGateway, "warren_gateway_refusals_total")
	_, _ = io.ReadAll(tls.Client(dial(t, in.agentGateway.Mesh), as("warren-mesh/1", pair)))
	must.Do(t, in.agentGateway.WaitMetric(refusals+1, "warren_gateway_refusals_total"))

	conn, err := grpc.NewClient(in.cluster.ControlPlanes[0].Addr, grpc.WithTransportCredentials(credentials.NewTLS(as("h2", pair))))
	must.Do(t, err)
	defer conn.Close()
	_, err = gatewaypb.NewGatewayServiceClient(conn).Join(t.Context(), &gatewaypb.JoinRequest{})
	rigtest.Expect(t, "the answer to joining", status.Code(err), codes.PermissionDenied)
	report, err := gatewaypb.NewGatewayServiceClient(conn).Report(t.Context())
	must.Do(t, err)
	_, err = report.Recv()
	rigtest.Expect(t, "the answer to reporting", status.Code(err), codes.PermissionDenied)
}

func TestBootstrapFiles(t *testing.T) {
	t.Parallel()
	in := up(t)
	dir := filepath.Join(in.rig.Dir, "with a: space")
	for range 2 { // The second time renews them.
		in.warren("envoy-bootstrap", "--out", dir)
	}
	key, err := os.Stat(filepath.Join(dir, "envoy.key"))
	must.Do(t, err)
	rigtest.Expect(t, "the key's mode", key.Mode().Perm(), 0o600)

	must.Do(t, os.WriteFile(filepath.Join(dir, "envoy.yaml"), []byte("my own"), 0o600))
	for _, c := range []struct {
		command rig.Command
		want    string
	}{
		{in.cli.Command("envoy-bootstrap", "--out", dir), "is there already"},
		{in.cli.Command("envoy-bootstrap"), "--out is missing"},
		{in.cli.Command("envoy-bootstrap", "--out", dir, "--bind", "0.0.0.0:80"), "not an IP address"},
		{in.cli.Command("envoy-bootstrap", "--out", dir, "--control-plane", "warren"), "not HOST:PORT"},
		{in.cli.Command("envoy-bootstrap", "--out", dir, "--token", in.token("user", "alice")), "administrator"},
	} {
		refused(t, in.rig, c.command, c.want)
	}
}
