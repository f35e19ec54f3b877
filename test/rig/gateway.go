package rig

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
)

// A Gateway is a server that users and agents connect to.
type Gateway struct {
	*Server
	Site
	IP string
	// Mesh is the address of the mesh port, which `warrend up` does not have.
	Mesh string
}

// Addr returns the address of one of the gateway's ports.
func (g *Gateway) Addr(port int) string { return hostPort(g.IP, port) }

// Agent returns the settings for an agent that connects straight to g, over TLS.
// The certificate must name g.IP: the built-in one has 127.0.0.1, and the host
// of --public-url.
func (g *Gateway) Agent(token string) Agent {
	return Agent{Server: "wss://" + g.Addr(g.HTTPSPort) + "/ws", Token: token, CAFile: g.CAFile}
}

// DialContext connects to the gateway at addr's port, whatever its host.
func (g *Gateway) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	_, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(g.IP, port))
}

// TLS returns a client configuration that trusts only the installation's CA.
func (s Site) TLS() (*tls.Config, error) {
	pem, err := os.ReadFile(s.CAFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no certificate", s.CAFile)
	}
	return &tls.Config{RootCAs: roots}, nil
}

// Transport returns an HTTP/1.1 transport that takes every URL to this gateway.
// Set its ForceAttemptHTTP2 for HTTP/2.
func (g *Gateway) Transport() (*http.Transport, error) {
	config, err := g.TLS()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{DialContext: g.DialContext, TLSClientConfig: config, DisableCompression: true}
	g.rig.Cleanup(transport.CloseIdleConnections)
	return transport, nil
}
