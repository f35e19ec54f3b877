package link

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	dialTimeout = 5 * time.Second
	// callTimeout is above all that a sidecar allows itself.
	callTimeout = 40 * time.Second
)

// Only these headers cross, so a sidecar never sees a user's token, and cannot set
// a cookie or serve a page on the API's host.
var (
	requestHeaders  = []string{"If-Match", "If-None-Match", "X-Forwarded-Proto"}
	responseHeaders = []string{"Allow", "ETag", "Location", "Retry-After", restapi.OperationHeader, restapi.ChangeHeader}
)

// A Client is the control plane's end. Its methods are those of provider.Provider.
type Client struct {
	namespace, address string
	transport          *http.Transport
}

// NewClient does not dial yet.
func NewClient(namespace, address, token string) (*Client, error) {
	config, err := tlsConfig(token)
	if err != nil {
		return nil, err
	}
	return &Client{namespace, address, &http.Transport{
		DialContext:     (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig: config, TLSHandshakeTimeout: dialTimeout, ForceAttemptHTTP2: true, DisableCompression: true,
		IdleConnTimeout: time.Minute, HTTP2: &http.HTTP2Config{SendPingTimeout: pingTimeout, PingTimeout: pingTimeout},
	}}, nil
}

// Close closes the connections that are not in use.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

func (c *Client) unreachable(err error) *restapi.Error {
	return arm.Unavailable("cannot reach the sidecar of %s: %v", c.namespace, err)
}

// Serve passes a user's request on.
func (c *Client) Serve(w http.ResponseWriter, r *http.Request, call provider.Call) {
	ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
	defer cancel()
	encodedCall, _ := json.Marshal(call) // It has only plain fields.
	out := (&http.Request{
		Method: r.Method, Host: r.Host, Body: r.Body, ContentLength: r.ContentLength,
		URL:    &url.URL{Scheme: "https", Host: c.address, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery},
		Header: http.Header{callHeader: {base64.StdEncoding.EncodeToString(encodedCall)}},
	}).WithContext(ctx)
	if r.ContentLength == 0 {
		out.Body = nil
	}
	copyHeaders(out.Header, r.Header, requestHeaders)
	if r.TLS == nil && out.Header.Get("X-Forwarded-Proto") == "" {
		out.Header.Set("X-Forwarded-Proto", "http")
	}
	response, err := c.transport.RoundTrip(out)
	if err != nil {
		arm.Failure(c.unreachable(err)).ServeHTTP(w, r)
		return
	}
	defer response.Body.Close()
	copyHeaders(w.Header(), response.Header, responseHeaders)
	if response.ContentLength != 0 {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(w, response.Body); err != nil {
		panic(http.ErrAbortHandler) // An answer that was cut must not look complete.
	}
}

func copyHeaders(to, from http.Header, names []string) {
	for _, name := range names {
		for _, value := range from.Values(name) {
			to.Add(name, value)
		}
	}
}

func (c *Client) call(ctx context.Context, path string, in, out any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, errBody := json.Marshal(in)
	request, errRequest := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+c.address+path, bytes.NewReader(body))
	if err := errors.Join(errBody, errRequest); err != nil {
		return err
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return c.unreachable(err)
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxMessage))
	if response.StatusCode == http.StatusOK {
		return decoder.Decode(out)
	}
	var refusal restapi.ErrorResponse
	if decoder.Decode(&refusal) == nil && refusal.Error != nil {
		return errors.New(refusal.Error.Message)
	}
	return fmt.Errorf("the sidecar of %s answered %s", c.namespace, response.Status)
}

// Describe fails while the sidecar or its controller does not answer.
func (c *Client) Describe(ctx context.Context) (d provider.Description, err error) {
	err = c.call(ctx, describePath, struct{}{}, &d)
	return d, err
}

// TakeEvents is as in package provider.
func (c *Client) TakeEvents(ctx context.Context) (batch provider.Batch, err error) {
	err = c.call(ctx, takePath, struct{}{}, &batch)
	return batch, err
}

// AckEvents is as in package provider.
func (c *Client) AckEvents(ctx context.Context, ack provider.Acknowledgement) error {
	return c.call(ctx, ackPath, ack, new(any))
}

// Notify is as in package provider.
func (c *Client) Notify(ctx context.Context, event provider.Event) error {
	return c.call(ctx, notifyPath, event, new(any))
}

// Purge starts to delete a team's resources, and returns how many there still are.
func (c *Client) Purge(ctx context.Context, team string) (left int, err error) {
	err = c.call(ctx, purgePath, team, &left)
	return left, err
}
