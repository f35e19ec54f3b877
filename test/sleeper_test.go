package test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// shortTTL is the idle time of most sleepers.
const shortTTL = "1s"

// A sleeper is a workload whose agent runs a command.
type sleeper struct {
	*workload
	spec rig.Spec
	argv []string
	// flags are further ones for the agent.
	flags []string
	// dir is the app's.
	dir string
}

// app prepares a sleeper that runs the app, with the services web, late and echo.
func (in *install) app(spec rig.Spec) *sleeper {
	in.t.Helper()
	self, err := os.Executable()
	must.Do(in.t, err)
	dir, err := os.MkdirTemp(in.rig.Dir, "app-")
	must.Do(in.t, err)
	port := in.ports(3)
	spec.Services = []rig.Service{publicHTTP("web", port), publicHTTP("late", port+1), tcpService("echo", port+2)}
	return &sleeper{
		workload: &workload{install: in}, spec: spec, dir: dir,
		argv: []string{self, appArgument, dir, fmt.Sprint(port), fmt.Sprint(port + 1), fmt.Sprint(port + 2)},
	}
}

// launch applies the RDEAgent and starts its agent.
func (s *sleeper) launch() *sleeper {
	s.t.Helper()
	s.name, s.spec.Owner = "w"+strings.ToLower(rand.Text()[:8]), "alice"
	s.applySpec()
	s.agentToken = s.token("agent", s.name)
	s.startAgent()
	return s
}

func (s *sleeper) applySpec() {
	s.t.Helper()
	manifest, err := json.Marshal(rig.RDEAgent{APIVersion: "frp.byai.io/v1beta1", Kind: "RDEAgent", Metadata: rig.Metadata{Name: s.name}, Spec: s.spec})
	must.Do(s.t, err)
	must.Do(s.t, s.cli.Apply(string(manifest)))
	s.wait(rig.RDEAgent.Observed)
}

func (s *sleeper) startAgent() {
	s.t.Helper()
	a := s.direct()
	a.Flags = slices.Concat(s.flags, []string{"--"}, s.argv)
	// For the socket of holds, which a killed agent leaves behind.
	a.Env = []string{"TMPDIR=" + s.rig.Dir}
	s.connect(a)
}

// starts and stops count how often the current agent has started and stopped the command.
func (s *sleeper) starts() int { return len(s.agent.Lines("started the command")) }
func (s *sleeper) stops() int  { return len(s.agent.Lines("stopping the command")) }

// waitAsleep waits until the command has been told to stop and the status says so.
func (s *sleeper) waitAsleep() *sleeper {
	s.t.Helper()
	rigtest.Eventually(s.t, func() error { return equal("the number of stops", s.stops(), max(s.starts(), 1)) })
	s.waitPhase("Sleeping")
	return s
}

func (s *sleeper) waitStops(n int) {
	s.t.Helper()
	rigtest.Eventually(s.t, func() error { return equal("the number of stops", s.stops(), n) })
}

// waitListening waits until the status says that a service is up.
func (s *sleeper) waitListening(service string) {
	s.t.Helper()
	s.wait(func(a rig.RDEAgent) bool { return a.Service(service).State == "Listening" })
}

// expectNoTransition checks that the command is neither started nor stopped. It measures time with
// a second workload, which it wakes and lets sleep three times.
func (s *sleeper) expectNoTransition() {
	s.t.Helper()
	starts, stops := s.starts(), s.stops()
	other := s.app(rig.Spec{TTL: s.spec.TTL})
	other.spec.Services = other.spec.Services[:1] // TCP ports are few.
	other.launch().waitAsleep()
	for range 2 {
		must.Do(s.t, other.postLine("web", nonce()))
		other.waitAsleep()
	}
	rigtest.Expect(s.t, "the number of starts", s.starts(), starts)
	rigtest.Expect(s.t, "the number of stops", s.stops(), stops)
}

func (s *sleeper) post(url, body string) reply {
	client := s.client()
	defer client.CloseIdleConnections()
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return reply{err: err}
	}
	return read(client.Do(req))
}

// postLine posts a line for the journal.
func (s *sleeper) postLine(service, line string) error {
	return s.post(s.url(service)+"/note", line).hasBody("noted")
}

// journalCounts returns how often each line is in the journal.
func (s *sleeper) journalCounts() map[string]int {
	s.t.Helper()
	journal, err := os.ReadFile(filepath.Join(s.dir, journalFile))
	must.Do(s.t, err)
	times := map[string]int{}
	for line := range strings.Lines(string(journal)) {
		times[line]++
	}
	return times
}

// expectJournaledOnce expects so many lines in the journal, and none twice.
func (s *sleeper) expectJournaledOnce(want int) {
	s.t.Helper()
	journalCounts := s.journalCounts()
	rigtest.Expect(s.t, "the number of lines that arrived", len(journalCounts), want)
	for line, times := range journalCounts {
		rigtest.Expect(s.t, "the number of arrivals of "+line, times, 1)
	}
}

// setControlFile creates one of the files that control the app. undo removes it.
func (s *sleeper) setControlFile(file string) (undo func()) {
	s.t.Helper()
	path := filepath.Join(s.dir, file)
	must.Do(s.t, os.WriteFile(path, nil, 0o600))
	return func() { must.Do(s.t, os.Remove(path)) }
}

// waitKeptAwakeBy waits until `warren describe` gives a use as the reason.
func (s *sleeper) waitKeptAwakeBy(use string) {
	s.t.Helper()
	s.wait(func(a rig.RDEAgent) bool { return strings.Contains(a.Condition("IdleSleep").Message, use) })
	mentions(s.t, s.warren("describe", s.name), "in use", use)
}

// isRefusal expects one of the gateway's own answers.
func (r reply) isRefusal(status int, reason string) error {
	if err := r.hasStatus(status); err != nil {
		return err
	}
	return equal("Warren-Error", r.Header.Get("Warren-Error"), reason)
}

// What browsers send when they load a page, and when a page asks for more.
var (
	asPageLoad   = []string{"Accept", "text/html", "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Site", "none"}
	asBackground = []string{"Sec-Fetch-Mode", "cors", "Sec-Fetch-Site", "same-origin"}
)
