package monitoring

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// seriesOf returns a process's warren_ series, and checks that they pass the linter and are in the
// manual.
func seriesOf(t *testing.T, s *rig.Server) (series []string) {
	t.Helper()
	page, manual := must.Get(s.AdminGet("/metrics"))(t), string(must.Get(os.ReadFile("../../docs/reference/metrics.md"))(t))
	for _, problem := range must.Get(promlint.New(strings.NewReader(page)).Lint())(t) {
		if strings.HasPrefix(problem.Metric, "warren_") {
			t.Errorf("%s: %s", problem.Metric, problem.Text)
		}
	}
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, "warren_") {
			series = append(series, line[:strings.LastIndex(line, " ")])
		} else if strings.HasPrefix(line, "# TYPE warren_") && !strings.Contains(manual, "`"+strings.Fields(line)[2]+"`") {
			t.Errorf("the manual lacks %s", line)
		}
	}
	if !slices.ContainsFunc(series, func(name string) bool { return strings.HasPrefix(name, "warren_build_info{") }) {
		t.Errorf("%s does not name its build", s.Name)
	}
	return series
}

// snapshotSeries returns a function that fails the test if a process's series have changed since.
func snapshotSeries(t *testing.T, s *rig.Server) (unchanged func()) {
	before := seriesOf(t, s)
	return func() {
		t.Helper()
		if diff := cmp.Diff(before, seriesOf(t, s)); diff != "" {
			t.Errorf("the series of %s have changed (-before +after):\n%s", s.Name, diff)
		}
	}
}

// startAgent starts an agent, and returns it as a rig.Server so that its metrics can be read.
func startAgent(t *testing.T, r *rig.Rig, port int, a rig.Agent) *rig.Server {
	a.Flags = append([]string{"--metrics-listen", fmt.Sprint(port)}, a.Flags...)
	s := &rig.Server{Process: must.Get(r.Start(a.Command()))(t), Admin: rig.Loopback(port)}
	rigtest.Eventually(t, func() error {
		_, err := s.AdminGet("/metrics")
		return err
	})
	return s
}

func startApp(t *testing.T) (port int) {
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	t.Cleanup(app.Close)
	return app.Listener.Addr().(*net.TCPAddr).Port
}

func web(name string, port int) rig.Service {
	return rig.Service{Name: name, Port: port, Protocol: "HTTP", Access: "public"}
}

// call fails unless the response has the wanted status. If want is 0, any status below 400 will do.
func call(client *http.Client, want int, method, url, token, body string) error {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode != want && (want != 0 || response.StatusCode >= http.StatusBadRequest) {
		return fmt.Errorf("%s %s: %s: %.300s", method, url, response.Status, text)
	}
	return err
}

func TestNothingAddsASeries(t *testing.T) {
	const workloads = 300
	r := rigtest.New(t)
	up := must.Get(r.Up(rig.Options{}))(t)
	serverUnchanged := snapshotSeries(t, up.Server)

	ports := must.Get(r.Ports(2))(t)
	must.Do(t, up.CLI.Apply(rig.Manifest("studio", "alice", web("web", startApp(t)), web("closed", ports+1), rig.Service{Name: "ssh", Port: ports + 1, Protocol: "TCP"})))
	agent := startAgent(t, r, ports, up.Agent(must.Get(up.CLI.Token("agent", "studio"))(t)))
	agentUnchanged := snapshotSeries(t, agent)
	studio := must.Get(up.CLI.WaitPhase("studio", "Ready"))(t)

	var manifests []string
	for i := range workloads {
		manifests = append(manifests, rig.Manifest(fmt.Sprintf("team-%d/idle-%[1]d", i), fmt.Sprint("user", i), rig.Service{Name: fmt.Sprint("web-", i), Port: 80, Protocol: "HTTP"}))
	}
	must.Do(t, up.CLI.Apply(strings.Join(manifests, "\n---\n")))
	client, token := &http.Client{Transport: must.Get(up.Transport())(t), Timeout: rig.Timeout}, must.Get(up.CLI.Token("user", "alice"))(t)
	for i := range workloads {
		rigtest.Eventually(t, func() error {
			return call(client, http.StatusUnauthorized, http.MethodGet, fmt.Sprintf("http://web-%d.user-user%[1]d-idle-%[1]d.localhost:%d", i, up.HTTPPort), "", "")
		})
		must.Do(t, call(client, http.StatusNotFound, http.MethodGet, fmt.Sprintf("http://web.made-up-%d.localhost:%d", i, up.HTTPPort), "", ""))
		must.Do(t, call(client, http.StatusNotFound, fmt.Sprint("MADEUP", i), fmt.Sprintf("http://localhost:%d/providers/Made.Up%d/things?api-version=%s", up.HTTPPort, i, restapi.Version), token, ""))
	}
	must.Do(t, call(client, http.StatusOK, http.MethodGet, studio.Service("web").URL, "", ""))

	for _, m := range []struct {
		of     *rig.Server
		name   string
		labels []string
		want   float64
	}{
		{up.Server, "warren_controlplane_workloads", []string{"phase=Pending"}, workloads},
		{up.Server, "warren_controlplane_workloads", []string{"phase=Ready"}, 1},
		{up.Server, "warren_controlplane_tcp_ports", []string{"state=used"}, 1},
		{up.Server, "warren_controlplane_etcd_quota_bytes", nil, 2 << 30},
		{up.Server, "warren_gateway_refusals_total", []string{"reason=no_token"}, workloads},
		{up.Server, "warren_core_requests_total", []string{"method=other", "code=4xx"}, workloads},
		{agent, "warren_agent_sessions", []string{"transport=websocket"}, 1},
		{agent, "warren_agent_streams_total", []string{"outcome=served"}, 1},
		{agent, "warren_agent_services", []string{"state=down"}, 2},
	} {
		must.Do(t, m.of.WaitMetric(m.want, m.name, m.labels...))
	}
	serverUnchanged()
	agentUnchanged()

	up.Kill()
	must.Do(t, agent.WaitMetric(0, "warren_agent_sessions"))
}

func TestCertificateExpiryIsThatOfTheOneServed(t *testing.T) {
	up := must.Get(rigtest.New(t).Up(rig.Options{}))(t)
	client := http.Client{Transport: must.Get(up.Transport())(t), Timeout: rig.Timeout}
	response, err := client.Get(fmt.Sprint("https://localhost:", up.HTTPSPort))
	must.Do(t, err)
	defer response.Body.Close()
	chain := response.TLS.VerifiedChains[0]
	for certificate, want := range map[string]int64{"https": chain[0].NotAfter.Unix(), "ca": chain[1].NotAfter.Unix(), "internal": 0} {
		must.Do(t, up.WaitMetric(float64(want), "warren_controlplane_certificate_expiry_timestamp_seconds", "certificate="+certificate))
	}
}
