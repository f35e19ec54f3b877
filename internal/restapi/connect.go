package restapi

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/warren-rde/warren/internal/dial"
	"github.com/warren-rde/warren/internal/tunnel"
)

// Connect opens a connection to a TCP service, waking its workload if need be. A
// gateway answers it, also while the control plane is away. Its refusals are of type
// *tunnel.Failure.
func (c *Client) Connect(ctx context.Context, workloadID, service string, progress func(string)) (conn *tunnel.Connection, err error) {
	retry(ctx, func() bool {
		var status int
		conn, status, err = c.tryConnect(ctx, workloadID, service, progress)
		return isTransient(status, err)
	})
	return conn, err
}

// tryConnect also returns the status of an answer that was not a gateway's.
func (c *Client) tryConnect(ctx context.Context, workloadID, service string, progress func(string)) (*tunnel.Connection, int, error) {
	transport := c.http.Transport.(*http.Transport)
	target := c.server
	target.Scheme = map[string]string{"http": "ws", "https": "wss"}[c.server.Scheme]
	target.Path += tunnel.ConnectPath + workloadID + "/" + service
	raw, err := transport.DialContext(ctx, "tcp", dial.Address(&c.server))
	if err != nil {
		return nil, 0, c.unreachable(err)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: transport.TLSClientConfig.RootCAs, ServerName: target.Hostname()}
	conn, err := tunnel.Connect(ctx, raw, &target, config, c.token, progress)
	if refusal, ok := errors.AsType[*tunnel.Refusal](err); ok {
		return nil, refusal.Status, fmt.Errorf("%s did not open a WebSocket: %w\nCheck the server's URL, and that every proxy on the way passes WebSockets", c.Server(), err)
	}
	if _, refused := errors.AsType[*tunnel.Failure](err); err != nil && !refused {
		return nil, 0, c.unreachable(err)
	}
	return conn, 0, err
}

// Probe sends a request with no token to any URL, by the client's proxy and CA. It
// returns the certificate, if there is one, and a gateway's reason for refusing.
func (c *Client) Probe(ctx context.Context, target *url.URL) (*tls.ConnectionState, string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, "", err
	}
	response, err := c.http.Do(request)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return nil, "", urlErr.Err
	} else if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	return response.TLS, response.Header.Get(tunnel.ErrorHeader), nil
}
