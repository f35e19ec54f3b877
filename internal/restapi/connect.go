package restapi

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/warren-rde/warren/internal/dial"
	"github.com/warren-rde/warren/internal/tunnel"
)

// ConnectOptions are the optional settings of Connect.
type ConnectOptions struct {
	tunnel.ConnectOptions
	// Renew returns the client for each attempt to resume, which may come after a new login.
	Renew func() (*Client, error)
}

// Connect opens a connection to a TCP service, waking its workload if need be. A
// gateway answers it, also while the control plane is away. Its refusals are of type
// *tunnel.Failure.
func (c *Client) Connect(ctx context.Context, workloadID, service string, options ConnectOptions) (conn *tunnel.Connection, err error) {
	dialGateway := func(ctx context.Context, resume *tunnel.ResumeRequest) (*tunnel.Session, error) {
		client := c
		if resume != nil && resume.Attempt > 0 && options.Renew != nil {
			// The token is only for the server that has the connection.
			if renewed, err := options.Renew(); err == nil && renewed.server == c.server {
				client = renewed
			}
		}
		return client.dialConnect(ctx, workloadID, service, resume)
	}
	retry(ctx, func() bool {
		var status int
		conn, err = tunnel.Connect(ctx, dialGateway, options.ConnectOptions)
		if refusal, ok := errors.AsType[*tunnel.Refusal](err); ok {
			status = refusal.Status
			err = fmt.Errorf("%s did not open a WebSocket: %w\nCheck the server's URL, and that every proxy on the way passes WebSockets", c.Server(), err)
		} else if _, refused := errors.AsType[*tunnel.Failure](err); err != nil && !refused {
			err = c.unreachable(err)
		}
		return isTransient(status, err)
	})
	return conn, err
}

func (c *Client) dialConnect(ctx context.Context, workloadID, service string, resume *tunnel.ResumeRequest) (*tunnel.Session, error) {
	transport := c.http.Transport.(*http.Transport)
	target := c.server
	target.Scheme = map[string]string{"http": "ws", "https": "wss"}[c.server.Scheme]
	target.Path += tunnel.ConnectPath + workloadID + "/" + service
	connect := func(ctx context.Context) (net.Conn, error) {
		return transport.DialContext(ctx, "tcp", dial.Address(&c.server))
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: transport.TLSClientConfig.RootCAs, ServerName: target.Hostname()}
	return tunnel.DialConnect(ctx, connect, target, config, c.token, resume)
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
