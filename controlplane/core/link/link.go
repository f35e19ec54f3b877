// Package link joins the control plane to a provider's sidecar. The control plane
// dials, and speaks HTTP/2 over TLS in which both ends prove that they know the
// provider's token. So a sidecar needs no way into the control plane.
package link

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/internal/pki"
)

const (
	// callHeader has a provider.Call, as JSON in base64. A request with it is a user's, and one without it the control plane's own.
	callHeader = "Warren-Call"

	describePath = "/link/v1/describe"
	takePath     = "/link/v1/takeEvents"
	ackPath      = "/link/v1/ackEvents"
	notifyPath   = "/link/v1/notify"
	purgePath    = "/link/v1/purge"

	// takeTime is how long a request for events waits.
	takeTime    = 10 * time.Second
	pingTimeout = 5 * time.Second
	maxMessage  = 4 << 20
)

func tlsConfig(token string) (*tls.Config, error) {
	config, err := pki.TokenConfig(token, "provider")
	if err == nil {
		config.NextProtos = []string{"h2"}
	}
	return config, err
}

// NewServer returns a server for the sidecar's end, to be run with ServeTLS and no files.
func NewServer(p *provider.Provider, token string) (*http.Server, error) {
	config, err := tlsConfig(token)
	if err != nil {
		return nil, err
	}
	own := http.NewServeMux()
	serve(own, p, describePath, func(ctx context.Context, _ struct{}) (provider.Description, error) { return p.Describe(ctx) })
	serve(own, p, takePath, func(ctx context.Context, _ struct{}) (provider.Batch, error) {
		ctx, cancel := context.WithTimeout(ctx, takeTime)
		defer cancel()
		return p.TakeEvents(ctx)
	})
	serve(own, p, ackPath, func(ctx context.Context, ack provider.Acknowledgement) (any, error) {
		return nil, p.AckEvents(ctx, ack)
	})
	serve(own, p, notifyPath, func(ctx context.Context, e provider.Event) (any, error) { return nil, p.Notify(ctx, e) })
	serve(own, p, purgePath, p.Purge)

	return &http.Server{
		TLSConfig:         config,
		ReadHeaderTimeout: 10 * time.Second,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: pingTimeout, PingTimeout: pingTimeout},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var call provider.Call
			header := r.Header.Get(callHeader)
			if header == "" {
				own.ServeHTTP(w, r)
			} else if text, _ := base64.StdEncoding.DecodeString(header); json.Unmarshal(text, &call) != nil || call.User == "" {
				http.Error(w, "The call names no user.", http.StatusBadRequest)
			} else {
				p.Serve(w, r, call)
			}
		}),
	}, nil
}

func serve[In, Out any](mux *http.ServeMux, p *provider.Provider, path string, do func(context.Context, In) (Out, error)) {
	mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := json.NewDecoder(io.LimitReader(r.Body, maxMessage)).Decode(&in); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else if out, err := do(r.Context(), in); err != nil {
			arm.Failure(p.Explain(err)).ServeHTTP(w, r)
		} else {
			arm.OK(&out).ServeHTTP(w, r)
		}
	})
}
