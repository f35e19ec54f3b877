package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/warren-rde/warren/internal/dial"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/tunnel"
)

// resolveHost describes the addresses of a URL's host, or names the proxy that resolves it.
func resolveHost(ctx context.Context, u *url.URL) (string, error) {
	via, err := dial.Proxy(dial.Address(u), u.Scheme == "https")
	if err != nil {
		return "", err
	} else if via != nil {
		return "looked up by the proxy " + via.Host, nil
	}
	host, _, _ := net.SplitHostPort(dial.Resolvable(dial.Address(u)))
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	return "at " + strings.Join(addresses, ", "), err
}

func (d *doctor) checkDNS(ctx context.Context) (string, error) {
	server := d.client.Server()
	found, err := resolveHost(ctx, server)
	if err != nil {
		return "", fmt.Errorf("%w\nCheck the server's URL, and whether you need a VPN or HTTPS_PROXY", err)
	}
	return server.Hostname() + " is " + found, nil
}

func (d *doctor) checkTLS(ctx context.Context) (string, error) {
	server := d.client.Server()
	state, _, err := d.client.Probe(ctx, server.JoinPath(tunnel.ConnectPath))
	switch {
	case isUntrustedCertificate(err) || errors.Is(err, http.ErrSchemeMismatch):
		return "", fmt.Errorf("%w\n%s", err, adviceFor(err))
	case err != nil:
		return "", fmt.Errorf("%w\n%s", err, adviceFor(restapi.ErrUnreachable))
	case state != nil:
		leaf := state.PeerCertificates[0]
		return fmt.Sprintf("the certificate from %q is good for another %s", leaf.Issuer.CommonName, duration.HumanDuration(time.Until(leaf.NotAfter))), nil
	}
	if !dial.IsLoopback(server) {
		return "", fmt.Errorf("%s is plain HTTP, so anyone on the way can read your token or pose as your workload\nUse the server's https:// URL", server)
	}
	return "not needed on this machine", nil
}

// checkWebSocket connects to a service that does not exist. A gateway reports that only
// if the WebSocket upgrade has reached it.
func (d *doctor) checkWebSocket(ctx context.Context) (string, error) {
	conn, err := d.client.Connect(ctx, "doctor", "none", restapi.ConnectOptions{})
	if failure, ok := errors.AsType[*tunnel.Failure](err); ok && failure.Reason == tunnel.NoSuchService {
		return "a gateway answers", nil
	} else if err == nil {
		conn.Close()
		err = errors.New("the server connected to a workload that does not exist\nCheck the server's URL")
	}
	return "", err
}

// checkWildcard requests a random host in the services' domain. Only a wildcard covers
// such a host, and the request wakes nothing.
func (d *doctor) checkWildcard(ctx context.Context, workloads []restapi.Workload) (string, error) {
	probe, domain := wildcardProbeURL(workloads)
	if probe == nil {
		return "not checked, as there is no HTTP service", nil
	}
	found, err := resolveHost(ctx, probe)
	if err != nil {
		return "", fmt.Errorf("%w\nAsk the administrator for a DNS record *.%s that leads to the gateways", err, domain)
	}
	_, reason, err := d.client.Probe(ctx, probe)
	if isUntrustedCertificate(err) {
		return "", fmt.Errorf("%w\nAsk the administrator for a certificate that covers *.%s", err, domain)
	} else if err == nil && reason == "" {
		err = fmt.Errorf("%s is not answered by a gateway", probe)
	}
	if err != nil {
		return "", fmt.Errorf("%w\nAsk the administrator to send *.%s, which is %s, to the gateways", err, domain, found)
	}
	return fmt.Sprintf("*.%s is %s, and a gateway answers", domain, found), nil
}

// wildcardProbeURL returns a random URL of the same shape as an HTTP service's, or nil.
func wildcardProbeURL(workloads []restapi.Workload) (_ *url.URL, domain string) {
	for _, w := range workloads {
		for _, s := range w.Services {
			u, err := url.Parse(s.URL)
			if err != nil || !strings.Contains(u.Host, ".") {
				continue
			}
			labels := "doctor-" + strings.ToLower(rand.Text()[:8])
			_, parent, _ := strings.Cut(u.Host, ".")
			if below, ok := strings.CutPrefix(parent, w.ID+"."); ok {
				labels, parent = "doctor."+labels, below
			}
			return &url.URL{Scheme: u.Scheme, Host: labels + "." + parent}, (&url.URL{Host: parent}).Hostname()
		}
	}
	return nil, ""
}
