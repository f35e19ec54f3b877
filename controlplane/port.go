package controlplane

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/usertoken"
	xdsserver "github.com/warren-rde/warren/xds/server"
)

const (
	// maxMessage is far above gRPC's default, because a gateway that reconnects
	// names every resource and session that it has.
	maxMessage = 256 << 20
	// maxHandshakes is above the number of gateways that come back at once.
	maxHandshakes = 1024
	// A peer is pinged after pingTimeout of silence, and dropped after as much again.
	pingTimeout = 5 * time.Second
	// requestGrace and streamGrace bound the two steps of a shutdown.
	requestGrace = 10 * time.Second
	streamGrace  = 2 * time.Second
)

// A port is a replica's one listener. Over mutual TLS it serves gRPC to
// gateways, the API requests that they pass on, and xDS to Envoys.
type port struct {
	grpc *grpc.Server
	api  http.Handler
	gate *gate
	tls  *tls.Config
	http *http.Server
	// apiRequests counts those in progress.
	apiRequests atomic.Int64
}

func newPort(name string, authority *identity.Authority, joinTLS *tls.Config, api http.Handler, gate *gate, logger *slog.Logger) (*port, error) {
	own := &ownCertificate{name: name, authority: authority, logger: logger}
	if err := own.renew(); err != nil {
		return nil, err
	}
	roleTLS, joinTLS := pki.Config(authority.CA(), own.get, pki.Gateway, pki.Envoy), joinTLS.Clone()
	roleTLS.NextProtos, joinTLS.NextProtos = []string{"h2", "http/1.1"}, []string{"h2"}

	p := &port{
		grpc: grpc.NewServer(grpc.MaxRecvMsgSize(maxMessage), grpc.MaxSendMsgSize(maxMessage),
			grpc.StreamInterceptor(gate.intercept), grpc.WaitForHandlers(true)),
		api:  api,
		gate: gate,
		tls: &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if hello.ServerName == pki.JoinServerName {
				return joinTLS, nil
			}
			return roleTLS, nil
		}},
	}
	p.http = &http.Server{
		Handler:           p,
		ReadHeaderTimeout: 10 * time.Second,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: pingTimeout, PingTimeout: pingTimeout},
		// Until its handshake is complete a connection may be anyone's, so the number of those is bounded.
		ConnState: descriptors.ShedOldest(min(descriptors.Limit()/16, maxHandshakes), http.StateActive),
		ErrorLog:  log.New(serverLog{logger}, "", 0),
	}
	return p, nil
}

func (p *port) serve(listener net.Listener) error {
	if err := p.http.Serve(tls.NewListener(listener, p.tls)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (p *port) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	isGRPC := r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
	// A certificate cannot renew itself, so a new join token shuts a gateway out.
	allowed := pki.PeerRole(*r.TLS) == pki.Gateway
	if isGRPC && r.URL.Path == gatewaypb.GatewayService_Join_FullMethodName {
		allowed = r.TLS.ServerName == pki.JoinServerName
	}
	if pki.PeerRole(*r.TLS) == pki.Envoy {
		allowed = isGRPC && strings.HasPrefix(r.URL.Path, "/"+discovery.AggregatedDiscoveryService_ServiceDesc.ServiceName+"/")
		r = r.WithContext(xdsserver.AsEnvoy(r.Context(), usertoken.OfEnvoy(r.TLS.PeerCertificates[0])))
	}
	switch {
	case !allowed:
		http.Error(w, "Join needs the join token, and everything else a gateway's certificate. An Envoy's opens only xDS.", http.StatusForbidden)
	case isGRPC && r.TLS.ServerName == pki.APIServerName:
		http.Error(w, "The API does not speak gRPC.", http.StatusForbidden)
	case isGRPC:
		p.grpc.ServeHTTP(w, r)
	default:
		p.apiRequests.Add(1)
		defer p.apiRequests.Add(-1)
		p.api.ServeHTTP(w, r)
	}
}

// shutdown lets API requests finish before it ends the streams, over which
// their effects reach the gateways.
func (p *port) shutdown() {
	ctx, cancel := context.WithCancel(context.Background())
	var draining sync.WaitGroup
	draining.Go(func() {
		defer cancel()
		_ = p.http.Shutdown(ctx) // Close deals with what is left.
	})
	for deadline := time.Now().Add(requestGrace); p.apiRequests.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	p.gate.shut("this control plane is shutting down")
	backoff.Sleep(ctx, streamGrace)
	cancel()
	draining.Wait()
	_ = p.http.Close()
	p.grpc.Stop()
}

// serverLog passes on what net/http logs.
type serverLog struct{ logger *slog.Logger }

func (l serverLog) Write(entry []byte) (int, error) {
	text, level := strings.TrimSpace(string(entry)), slog.LevelWarn
	// A load balancer's every health check is a failed handshake.
	if strings.Contains(text, "TLS handshake error") {
		level = slog.LevelDebug
	}
	if strings.Contains(text, "too many open files") {
		l.logger.Warn("the control plane has run out of file descriptors; "+descriptors.Advice, "descriptors", descriptors.Limit())
		return len(entry), nil
	}
	l.logger.Log(context.Background(), level, "a connection to the control plane failed", "error", text)
	return len(entry), nil
}
