package core

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/warren-rde/warren/internal/restapi"
)

func does(what string) string { return `{"properties": {"size": 5, "does": "` + what + `"}}` }

func synchronous(s *site) {
	u := s.alice
	quick := func(name string) string { return path(things, "quickThings", name) }
	// On a machine so slow that it would be answered as a long-running one, the outcome is the same.
	expectOutcome := func(want, ended, method, path, body string) {
		s.Helper()
		r, err := u.try(method, path, body)
		if s.must(err); r.operation() != "" {
			u.await(ended, r.operation())
		} else {
			s.must(r.has(want))
		}
	}
	expectOutcome(`201 "made":1 "provisioningState":"Succeeded"`, "200 Succeeded", put, quick("fine"), small)
	expectOutcome(`400 "code":"Refused"`, "200 Refused", put, quick("refused"), does("refuse"))
	u.want(`200 "provisioningState":"Failed"`, get, quick("refused"), "")
	expectOutcome("424 TooManyAttempts stumbled", "200 TooManyAttempts", put, quick("crashing"), does("crash"))
	expectOutcome("424 OperationTimedOut Working", "200 OperationTimedOut", put, quick("hanging"), does("hang"))
	expectOutcome("200", "200 Succeeded", remove, quick("hanging"), "")
	u.want("404", get, quick("hanging"), "")
}

func longRunning(s *site, p *provider) {
	u, thing := s.alice, path(things, "things", "slow")
	made := u.want(`201 "provisioningState":"Creating"`, put, thing, does("wait"))
	u.await(`200 "status":"InProgress" "percentComplete":50 "message":"Working`, made.operation())
	u.want("409 AnotherOperationInProgress", put, thing, small)
	u.want("409", remove, thing, "")
	u.want("409", post, thing+"/polish", `{"grit": 1}`)
	s.must(os.WriteFile(filepath.Join(p.dir, "go"), nil, 0o600))
	u.await(`200 "status":"Succeeded" endTime`, made.operation())
	u.want(`200 "made":5 "provisioningState":"Succeeded"`, get, thing, "")

	u.want(`200 "size":5`, post, thing+"/measure", "")
	u.await(`200 "grit":80`, u.want("202", post, thing+"/POLISH", `{"grit": 80}`).header.Get("Location"))
	u.await(`400 "code":"Refused"`, u.want("202", patch, thing, does("refuse")).header.Get("Location"))
	u.want(`200 "made":5 "provisioningState":"Failed"`, get, thing, "")
	u.await(`200 "provisioningState":"Succeeded"`, u.want("202", patch, thing, does("stumble")).header.Get("Location"))
	if !slices.Contains(p.journal("start slow"), "start slow VERB_PUT 3") {
		s.Error("there was no third attempt:", p.journal("start slow"))
	}
	u.await("204", u.want("202", remove, thing, "").header.Get("Location"))
	u.want("404", get, thing, "")
	u.want(`200 "status":"Succeeded"`, get, made.operation(), "")
}

func TestWorkStopsWhenItsLeaseIsLost(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p, first := s.serve(things)
	made := s.alice.want("201", put, path(things, "things", "taken"), does("wait"))
	s.alice.await("200 Working", made.operation())

	s.must(first.sidecar.Signal(syscall.SIGSTOP))
	p.start(s.ports(), nil)
	p.awaitJournal("start", "start taken VERB_PUT 1", "start taken VERB_PUT 2")
	s.must(first.sidecar.Signal(syscall.SIGCONT))
	p.awaitJournal("stopped", "stopped taken")

	s.must(os.WriteFile(filepath.Join(p.dir, "go"), nil, 0o600))
	s.alice.await(`200 "status":"Succeeded"`, made.operation())
}

func TestAcceptedOperationsRunAfterACrashAndThenExpire(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := s.newProvider(things, "")
	thing := path(things, "things", "durable")
	s.alice.want("503 sidecar", put, thing, small)
	r := p.start(p.port, nil, "--lease", "2s", "--operation-ttl", "2s")
	p.awaitReady()
	made := s.alice.want("201", put, thing, does("wait"))

	r.controller.Kill()
	s.alice.want("503 controller", put, thing+"2", small)
	r.sidecar.Kill()
	s.Kill()
	s.must(os.WriteFile(filepath.Join(p.dir, "go"), nil, 0o600))
	s.must(r.sidecar.restart())
	s.must(r.controller.restart())
	s.must(s.Start())
	s.alice.await(`200 "made":5 "provisioningState":"Succeeded"`, thing)
	s.alice.await("404 OperationNotFound", made.operation())
}

func TestSidecarWithAnotherTokenGetsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p, _ := s.serve(things)
	registration := s.admin.warren("get provider "+things+" -o yaml", "", "types:", "ready: true")
	s.alice.warren("token provider "+things, "", "error: ", "administrator")
	s.admin.warren("delete provider/"+things, "", "deleted")
	s.alice.want("404 InvalidResourceNamespace", get, path(things, "notes", ""), "")
	s.admin.warren("apply -f -", registration, "created")
	s.alice.want("503 different provider tokens", get, path(p.namespace, "notes", ""), "")
	s.admin.want("400 InvalidResourceName", put, restapi.ProvidersPath+"/warren.core?api-version="+restapi.Version, `{"properties": {"address": "localhost:1"}}`)
}
