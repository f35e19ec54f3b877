//go:build e2e && linux

package monitoring

import (
	"fmt"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// repeat does something several times a second until the test ends. The panels
// show whether it worked.
func (s *site) repeat(do func(round int)) {
	var running sync.WaitGroup
	s.Cleanup(running.Wait)
	running.Go(func() {
		for round := 1; backoff.Sleep(s.Context(), 250*time.Millisecond); round++ {
			do(round)
		}
	})
}

// serveStudio gives a workload steady traffic, through both gateways. Its agent is refused at first.
func (s *site) serveStudio(p *prometheus, metricsPort int) {
	app := startApp(s.T)
	must.Do(s.T, s.CLI.Apply(rig.Manifest("studio", "alice", web("web", app), rig.Service{Name: "raw", Port: app, Protocol: "TCP"})))
	tokenFile := must.Get(s.rig.WriteFile("token", []byte("wra_wrong")))(s.T)
	startAgent(s.T, s.rig, metricsPort, s.agent("--token-file", tokenFile))
	p.await(`warren_agent_connects_total{outcome="failed"} > 0`)
	must.Do(s.T, os.WriteFile(tokenFile, []byte(must.Get(s.CLI.Token("agent", "studio"))(s.T)), 0o600))
	studio := must.Get(s.CLI.WaitPhase("studio", "Ready"))(s.T)

	var open net.Conn
	rigtest.Eventually(s.T, func() (err error) {
		open, err = net.Dial("tcp", s.userGateway.Addr(studio.Service("raw").Port))
		return err
	})
	s.Cleanup(func() { open.Close() })
	s.repeat(func(int) { _ = call(s.client, http.StatusOK, http.MethodGet, studio.Service("web").URL, "", "") })
}

// sleepAndWake makes a user wait for a command to wake, and puts the command to sleep again.
func (s *site) sleepAndWake(p *prometheus, metricsPort int) {
	port := s.port()
	must.Do(s.T, s.CLI.Apply(rig.Manifest("nap", "alice", web("web", port))))
	startAgent(s.T, s.rig, metricsPort, s.agent("--token", must.Get(s.CLI.Token("agent", "nap"))(s.T), "--", "sleep", "600"))
	sleeper := must.Get(s.CLI.WaitPhase("nap", "Ready"))(s.T)
	sleep := func() {
		rigtest.Eventually(s.T, func() error {
			_, err := s.CLI.Output("sleep", "nap")
			return err
		})
		must.Get(s.CLI.WaitPhase("nap", "Sleeping"))(s.T)
	}
	sleep()

	served := make(chan error, 1)
	go func() {
		served <- call(s.client, http.StatusNotFound, http.MethodGet, sleeper.Service("web").URL, "", "")
	}()
	p.awaitShown(`sum(warren_gateway_waiting{JOB}) > 0`)
	app := httptest.Server{Listener: must.Get(net.Listen("tcp", rig.Loopback(port)))(s.T), Config: &http.Server{Handler: http.NotFoundHandler(), ReadHeaderTimeout: rig.Timeout}}
	app.Start()
	must.Do(s.T, <-served)
	app.Close()
	sleep()
}

// useProvider makes operations, notifications, and a job that nobody takes.
func (s *site) useProvider(p *prometheus) {
	p.await(`min(warren_core_providers{JOB, state="ready"}) == 1`)
	token := must.Get(s.CLI.Token("user", "alice"))(s.T)
	put := func(kind, properties string) error {
		return call(s.client, 0, http.MethodPut, s.url(restapi.ResourcePath("default", "default", providerName+"/"+kind, "one")+"?api-version=2027-01-01"), token, `{"properties": `+properties+`}`)
	}
	must.Do(s.T, put("things", `{"size": 1, "does": "stumble"}`))
	s.repeat(func(round int) { _ = put("notes", fmt.Sprintf(`{"size": %d}`, round)) })

	conn := must.Get(grpc.NewClient("unix://"+s.sockets+"/core.sock", grpc.WithTransportCredentials(insecure.NewCredentials())))(s.T)
	defer conn.Close()
	must.Get(corepb.NewQueueServiceClient(conn).Enqueue(s.Context(), &corepb.EnqueueRequest{Queue: "unheard-of"}))(s.T)
}

// signIn fails to sign in with a token, and then signs in with the identity provider.
func (s *site) signIn() {
	browser := *s.client
	browser.Jar = must.Get(cookiejar.New(nil))(s.T)
	refused, err := browser.PostForm(s.url("/auth/login"), url.Values{"token": {"wrong"}})
	must.Do(s.T, err)
	refused.Body.Close()
	s.oidc.SignInAs(rig.Person{Name: "alice"})
	must.Do(s.T, call(&browser, http.StatusOK, http.MethodGet, s.url("/auth/login"), "", ""))
}
