package restapi

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/dial"
	"github.com/warren-rde/warren/internal/version"
)

const (
	dialTimeout    = 10 * time.Second
	requestTimeout = time.Minute
	// A call is tried again after pauses that double from firstPause, until they
	// add up to retryFor: enough to ride out a restart, not to seem stuck.
	firstPause = 100 * time.Millisecond
	retryFor   = 3 * time.Second
	// maxResponse is above a full page of the largest RDEAgents.
	maxResponse = 128 << 20
)

// ErrUnreachable marks a failure to get any answer from the server.
var ErrUnreachable = errors.New("cannot reach the server")

// A Client calls the API as one user. The server's refusals are of type *Error.
type Client struct {
	server url.URL
	token  string
	http   *http.Client
}

// NewClient returns a Client. It also takes an agent's server URL, which the
// same environment variable may hold.
func NewClient(config clientconfig.Config) (*Client, error) {
	server, err := url.Parse(strings.TrimSpace(config.Server))
	schemes := map[string]string{"http": "http", "ws": "http", "https": "https", "wss": "https"}
	if err != nil || schemes[server.Scheme] == "" || server.Hostname() == "" {
		return nil, fmt.Errorf("the server %q is not a URL such as https://warren.example.com", config.Server)
	}
	secure := schemes[server.Scheme] == "https"

	token := strings.TrimSpace(config.Token)
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the token has spaces, line breaks or other stray characters in it; copy it again")
	}

	tlsConfig := &tls.Config{MinVersion: tls.VersionTLS12}
	if config.CA != "" {
		if tlsConfig.RootCAs, err = x509.SystemCertPool(); err != nil {
			tlsConfig.RootCAs = x509.NewCertPool()
		}
		if !tlsConfig.RootCAs.AppendCertsFromPEM([]byte(config.CA)) {
			return nil, errors.New("the CA holds no certificate in PEM; use the server's ca.pem")
		}
	}

	return &Client{
		server: url.URL{
			Scheme: schemes[server.Scheme],
			Host:   server.Host,
			Path:   strings.TrimSuffix(strings.TrimRight(server.Path, "/"), "/ws"),
		},
		token: token,
		http: &http.Client{
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{
				TLSClientConfig:       tlsConfig,
				TLSHandshakeTimeout:   dialTimeout,
				ResponseHeaderTimeout: requestTimeout,
				DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
					ctx, cancel := context.WithTimeout(ctx, dialTimeout)
					defer cancel()
					return dial.TCP(ctx, addr, secure)
				},
			},
		},
	}, nil
}

// Server returns the server's URL.
func (c *Client) Server() *url.URL { return new(c.server) }

// Close closes the connections that are kept for further calls.
func (c *Client) Close() { c.http.CloseIdleConnections() }

type call struct {
	method, path string
	query        url.Values
	ifMatch      string
	// in and out are the bodies, if not nil.
	in, out any
	// stream asks for the body of a success unread, with no time limit.
	stream bool
}

type answer struct {
	status int
	header http.Header
	body   io.ReadCloser // If the call asked for a stream.
	// repeated means that an earlier try may have taken effect.
	repeated bool
}

// do makes a call. A POST is tried again only if it cannot have been sent.
func (c *Client) do(ctx context.Context, call call) (result answer, err error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})

	retry(ctx, func() bool {
		repeated := connected.Load()
		result, err = c.doOnce(ctx, call)
		result.repeated = repeated
		return isTransient(result.status, err) && (call.method != http.MethodPost || !connected.Load())
	})
	return result, err
}

// retry calls try until it says that another try is of no use, or the time for tries is up.
func retry(ctx context.Context, try func() (again bool)) {
	deadline := time.Now().Add(retryFor)
	for pause := firstPause; try(); pause *= 2 {
		// An error that was slow in coming still gets its second try.
		if pause > firstPause && time.Now().After(deadline) || !backoff.Sleep(ctx, pause) {
			return
		}
	}
}

// get returns the body at a path.
func get[T any](ctx context.Context, c *Client, path string) (body T, err error) {
	_, err = c.do(ctx, call{method: http.MethodGet, path: path, out: &body})
	return body, err
}

// postFor makes a POST, and returns the body of its response.
func postFor[T any](ctx context.Context, c *Client, path string, in any) (body T, err error) {
	_, err = c.do(ctx, call{method: http.MethodPost, path: path, in: in, out: &body})
	return body, err
}

// post makes a POST whose response has no body.
func (c *Client) post(ctx context.Context, path string, in any) error {
	_, err := c.do(ctx, call{method: http.MethodPost, path: path, in: in})
	return err
}

func isTransient(status int, err error) bool {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return false
	}
	return errors.Is(err, ErrUnreachable) || status == http.StatusBadGateway || status == http.StatusServiceUnavailable
}

func (c *Client) doOnce(ctx context.Context, call call) (answer, error) {
	if !call.stream {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, requestTimeout)
		defer cancel()
	}
	request, err := c.newRequest(ctx, call)
	if err != nil {
		return answer{}, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return answer{}, c.unreachable(err)
	}
	if call.stream && response.StatusCode == http.StatusOK {
		return answer{status: response.StatusCode, body: response.Body}, nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponse))
	if err != nil {
		return answer{}, c.unreachable(err)
	}

	result := answer{status: response.StatusCode, header: response.Header}
	if result.status/100 == 2 {
		if (call.out == nil && len(body) == 0) || (call.out != nil && json.Unmarshal(body, call.out) == nil) {
			return result, nil
		}
	} else if refusal := new(ErrorResponse); json.Unmarshal(body, refusal) == nil && refusal.Error != nil && refusal.Error.Message != "" {
		refusal.Error.Status = result.status
		return result, refusal.Error
	}
	return result, c.unexpectedResponse(response, body)
}

func (c *Client) newRequest(ctx context.Context, call call) (*http.Request, error) {
	var body []byte
	if call.in != nil {
		var err error
		if body, err = json.Marshal(call.in); err != nil {
			return nil, err
		}
	}
	query := url.Values{"api-version": {Version}}
	maps.Copy(query, call.query)
	target := c.server
	target.Path, target.RawQuery = target.Path+call.path, query.Encode()

	request, err := http.NewRequestWithContext(ctx, call.method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "warren/"+version.String())
	if call.ifMatch != "" {
		request.Header.Set("If-Match", call.ifMatch)
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	return request, nil
}

func (c *Client) unreachable(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	return fmt.Errorf("%w at %s: %w", ErrUnreachable, c.Server(), err)
}

// unexpectedResponse describes an answer that is not the API's: a gateway's whose control
// plane is away, a proxy's, or that of some other server.
func (c *Client) unexpectedResponse(response *http.Response, body []byte) error {
	summary := response.Status
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain") || response.StatusCode == http.StatusBadRequest {
		line, _, _ := strings.Cut(strings.TrimSpace(string(body)), "\n")
		summary += fmt.Sprintf(" (%.200s)", line)
	}
	if response.StatusCode >= http.StatusInternalServerError {
		return fmt.Errorf("%s answered %s; try again, or look at the server's log", c.Server(), summary)
	}
	return fmt.Errorf("%s answered %s, and not as Warren's API does; check the server's URL", c.Server(), summary)
}
