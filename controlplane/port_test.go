package controlplane

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
)

func TestWhoMayCallWhat(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.New(t)
	r, ctx := start(t, testConfig(t, etcd)), t.Context()
	g := newGateway(r, "edge")
	_, err := r.join(strings.Repeat("w", 32))
	wantCode(t, "joining with a wrong token", err, codes.Unavailable)
	_, err = gatewaypb.NewGatewayServiceClient(r.dial(g.tls)).Join(ctx, &gatewaypb.JoinRequest{})
	wantCode(t, "joining with a certificate in place of the token", err, codes.PermissionDenied)
	forAPI := g.tls.Clone()
	forAPI.ServerName = pki.APIServerName
	wantCode(t, "xDS passed on from a user", g.xds.Follow(ctx, r.dial(forAPI), nil), codes.PermissionDenied)

	joining, err := pki.JoinConfig(joinToken)
	must.Do(t, err)
	wantCode(t, "xDS with only the join token", g.xds.Follow(ctx, r.dial(joining), nil), codes.PermissionDenied)
	_, err = gatewaypb.NewGatewayServiceClient(r.dial(joining)).Join(ctx, &gatewaypb.JoinRequest{PublicKey: []byte("junk")})
	wantCode(t, "joining without a key", err, codes.InvalidArgument)
	joiner := &gateway{t: t, http: &http.Client{Transport: &http.Transport{TLSClientConfig: joining, ForceAttemptHTTP2: true}}}
	defer joiner.http.CloseIdleConnections()
	if status, answer := joiner.call(r, http.MethodGet, "x", nil); status != http.StatusForbidden {
		t.Errorf("the API with only the join token: %d %s", status, answer)
	}

	authority := loadAuthority(t, etcd)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must.Do(t, err)
	for name, issue := range map[string]func() ([]byte, error){
		"the HTTPS": func() ([]byte, error) {
			return authority.IssueHTTPSCertificate([]string{"localhost"}, key.Public(), time.Hour)
		},
		"a foreign": func() ([]byte, error) {
			return loadAuthority(t, etcdtest.New(t)).IssueRoleCertificate(pki.Gateway, "", key.Public(), time.Hour)
		},
	} {
		der, err := issue()
		must.Do(t, err)
		own := &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
		conn := r.dial(pki.Config(authority.CA(), func() *tls.Certificate { return own }, pki.ControlPlane))
		wantCode(t, "xDS with "+name+" certificate", g.xds.Follow(ctx, conn, nil), codes.Unavailable)
	}
}

func TestBadReportsAreRefused(t *testing.T) {
	t.Parallel()
	r := start(t, testConfig(t, etcdtest.New(t)))
	g := newGateway(r, "edge")
	for name, spoil := range map[string]func(*gatewaypb.ReportRequest){
		"no hello":            func(r *gatewaypb.ReportRequest) { r.Hello = nil },
		"no gateway ID":       func(r *gatewaypb.ReportRequest) { r.Hello.GatewayId = "" },
		"a slash in the ID":   func(r *gatewaypb.ReportRequest) { r.Hello.GatewayId = "a/b" },
		"a host name":         func(r *gatewaypb.ReportRequest) { r.Hello.MeshAddress = "edge:15443" },
		"a wildcard address":  func(r *gatewaypb.ReportRequest) { r.Hello.MeshAddress = "0.0.0.0:15443" },
		"a session has no ID": func(r *gatewaypb.ReportRequest) { r.Sessions = []*gatewaypb.Session{{}} },
	} {
		request := g.hello()
		spoil(request)
		wantCode(t, name, g.openReport(r).exchange(request), codes.InvalidArgument)
	}

	// What an agent chooses must not cost the gateway its stream.
	huge := strings.Repeat("é", 3<<20)
	oversized := &gatewaypb.Session{Id: "s", AgentId: huge, AgentHost: huge, Services: map[string]gatewaypb.ServiceState{huge: 1}}
	for i := range 100_000 {
		oversized.Services[fmt.Sprint("service-", i)] = gatewaypb.ServiceState_SERVICE_STATE_LISTENING
	}
	g.report(r, oversized)
}

func TestShutdownFinishesAPIRequestsFirst(t *testing.T) {
	t.Parallel()
	r := start(t, testConfig(t, etcdtest.New(t)))
	g := newGateway(r, "edge")
	stream := g.report(r)
	must.Await(t, "it leads", r.leads)

	// The server asks for the body once the request is in progress.
	body, send := io.Pipe()
	url := "https://" + r.config.Listener.Addr().String() + "/providers/Warren.Core/revokeUserTokens?api-version=2026-12-01"
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, body)
	must.Do(t, err)
	config, err := clientconfig.Load(r.config.ClientDir)
	must.Do(t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + config.Token}, "Content-Type": {"application/json"}, "Expect": {"100-continue"}}
	g.http.Transport.(*http.Transport).ExpectContinueTimeout = time.Minute
	stopped := make(chan error, 1)
	go func() {
		defer send.Close()
		_, _ = io.WriteString(send, `{"user":`)
		go func() { stopped <- r.stop() }()
		for r.leads() {
			time.Sleep(time.Millisecond)
		}
		if err := stream.exchange(&gatewaypb.ReportRequest{}); err != nil || r.Ready() {
			t.Errorf("while a request is in progress: ready is %v, and the stream says %v", r.Ready(), err)
		}
		_, _ = io.WriteString(send, `"bob"}`)
	}()
	response, err := g.http.Do(request)
	must.Do(t, err)
	response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		t.Errorf("the request got %s", response.Status)
	}
	must.Do(t, <-stopped)
}

func TestOwnCertificateRenews(t *testing.T) {
	t.Parallel()
	own := &ownCertificate{authority: loadAuthority(t, etcdtest.New(t))}
	first := own.get()
	if first == nil || own.get() != first || time.Until(own.renewAt) > ownCertLifetime/2 {
		t.Fatalf("it should last until half of its lifetime, and lasts until %v", own.renewAt)
	}
	own.renewAt = time.Now().Add(-time.Second)
	if own.get() == first {
		t.Error("it was not renewed when due")
	}
}
