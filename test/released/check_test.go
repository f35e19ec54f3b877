package released

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// These match the paths of fields that may differ from the recorded ones.
const (
	// liveFields describe the running programs, or are prose.
	liveFields = `\.status\.agent$|\.conditions\[\w+\]\.(message|lastTransitionTime)$`
	// restoredFields follow from the store's revisions, which a restore does not keep.
	restoredFields = `|\.etag$`
	// sleeperStatus is for the cases in which a workload that was asleep cannot stay so.
	sleeperStatus = `|/sleeper\]\.properties\.status\.(phase|conditions)$`
)

// check wants all that populate stored to be there, and to work.
func (s *site) check(ignoredFields string) {
	s.connectAgents()
	s.checkNewPort()
	s.checkAnswers(regexp.MustCompile(ignoredFields))
	s.checkTraffic()
	s.checkRevocations()
	s.checkLogin()
	s.await("alice", s.PendingOperation, `"status":"Succeeded"`)
	s.await("alice", things+"/pending", `"size":4`, `"made":true`)
	s.checkWorkspaceWrites()
}

// recordedRDEAgents returns the RDEAgents by name, as the release showed them.
func (s *site) recordedRDEAgents() map[string]rig.RDEAgent {
	agents := map[string]rig.RDEAgent{}
	for _, a := range s.Answers {
		if strings.HasSuffix(a.Path, "/rdeAgents") {
			var page struct {
				Value []struct{ Properties rig.RDEAgent }
			}
			must.Do(s, json.Unmarshal(must.Get(json.Marshal(a.Body))(s), &page))
			for _, resource := range page.Value {
				agents[resource.Properties.Metadata.Name] = resource.Properties
			}
		}
	}
	return agents
}

// checkNewPort also proves that a leader is at work, so the statuses that are
// compared afterwards are today's and not just the stored ones.
func (s *site) checkNewPort() {
	port := s.createRDEAgent("new")
	for name, agent := range s.recordedRDEAgents() {
		for _, service := range agent.Status.Services {
			if service.Port == port {
				s.Errorf("a new RDEAgent got the port %d of %s", port, name)
			}
		}
	}
	s.warren("root", "", "delete", "new")
}

func (s *site) checkAnswers(ignore *regexp.Regexp) {
	s.eventually(func() error {
		var errs []error
		for _, a := range s.Answers {
			if err := s.compareAnswer(a, ignore); err != nil {
				errs = append(errs, fmt.Errorf("GET %s as %s:\n%w", a.Path, a.User, err))
			}
		}
		return errors.Join(errs...)
	})
}

func (s *site) compareAnswer(a answer, ignore *regexp.Regexp) error {
	got := s.call(a.User, http.MethodGet, a.Path, "")
	// The control plane forgets its operations after a day. The sidecar is told to keep its own.
	mayHaveExpired := strings.Contains(a.Path, core+"/") && time.Since(s.Written) > 24*time.Hour
	if mayHaveExpired && got.expect(http.StatusNotFound, "OperationNotFound") == nil {
		return nil
	}
	if err := got.expect(http.StatusOK); err != nil {
		return err
	}
	var body any
	if err := json.Unmarshal([]byte(got.body), &body); err != nil {
		return err
	}
	// The built-in templates are not stored, and differ between releases.
	if page, ok := body.(map[string]any); ok && strings.HasSuffix(a.Path, "/templates") {
		templates, _ := page["value"].([]any)
		page["value"] = slices.DeleteFunc(templates, func(template any) bool { return strings.Contains(fmt.Sprint(template), "builtIn:true") })
	}
	if problems := missing("", a.Body, body, ignore); len(problems) > 0 {
		return errors.New(strings.Join(problems, "\n"))
	}
	return nil
}

// checkTraffic uses the ports and host names that the release gave out.
func (s *site) checkTraffic() {
	agents := s.recordedRDEAgents()
	studio, workspace := agents["studio"], agents["ws-alice-site"]
	s.awaitApp(tcpURL(studio, "raw"), "", appPort)
	s.awaitApp(tcpURL(studio, "fixed"), "", secondPort)
	s.awaitApp(tcpURL(workspace, "raw"), "", thirdPort)
	s.awaitApp(studio.Service("files").HTTPSURL, "", appPort)
	s.awaitApp(workspace.Service("extra").HTTPSURL, "", secondPort)
	for url, port := range map[string]int{studio.Service("code").HTTPSURL: secondPort, workspace.Service("web").HTTPSURL: appPort} {
		s.awaitApp(url, "alice", port)
		s.awaitApp(url, "bob", port)
		must.Do(s, s.getPage(url, "frank").expect(http.StatusForbidden))
	}
	if !s.kubernetes {
		s.connectSleeper()
		must.Do(s, s.gateway.WaitLog("waking the workload", "default/sleeper", "epoch=1")) // The stored sleep was found.
		s.awaitApp(tcpURL(agents["sleeper"], "raw"), "", appPort)
		s.await("root", rdeAgents+"sleeper", `"phase":"Ready"`)
	}
}

// tcpURL leads through a TCP service's port. The apps behind those speak HTTP too.
func tcpURL(agent rig.RDEAgent, service string) string {
	return "http://" + rig.Loopback(agent.Service(service).Port)
}

// getPage requests a service's page as a user, or with "" as nobody.
func (s *site) getPage(url, user string) response {
	if user == "" {
		return send(s.client, http.MethodGet, url, "")
	}
	return send(s.client, http.MethodGet, url, "", "Warren-Token", s.Users[user])
}

func (s *site) awaitApp(url, user string, port int) {
	s.Helper()
	s.eventually(func() error { return s.getPage(url, user).expect(http.StatusOK, appText(port)) })
}

func (s *site) checkRevocations() {
	service := s.recordedRDEAgents()["studio"].Service("code").HTTPSURL
	for name := range s.Users {
		if !strings.HasPrefix(name, "revoked") {
			continue
		}
		err := errors.Join(
			s.call(name, http.MethodGet, core+"/me", "").expect(http.StatusUnauthorized, "revoked"),
			s.getPage(service, name).expect(http.StatusUnauthorized),
		)
		if err != nil {
			s.Errorf("the user token %q: %v", name, err)
		}
	}
	for name, token := range s.Agents {
		if !strings.HasPrefix(name, "revoked") {
			continue
		}
		agent := must.Get(s.rig.Start(s.agent(token).Command()))(s)
		if err := agent.WaitLog("401", "revoked"); err != nil {
			s.Errorf("the agent token %q: %v", name, err)
		}
		agent.Kill()
	}
	must.Do(s, s.call("root", http.MethodPost, core+"/createUserToken", `{"user": "carol"}`).expect(http.StatusConflict, "UserOffboarded"))
}

func (s *site) checkLogin() {
	// Only the login's encrypted record has the refresh token.
	must.Await(s, "a refresh of the stored login", s.issuer.doraRefreshed.Load)
	me := send(s.client, http.MethodGet, publicURL+core+"/me"+version, "", "Cookie", s.LoginCookie, "X-Warren-Console", "1")
	must.Do(s, me.expect(http.StatusOK, doraName, "staff"))

	// The other account goes first, as it would get a name whose binding was lost.
	page, _ := s.signIn("account-2")
	must.Do(s, page.expect(http.StatusForbidden))
	page, _ = s.signIn(doraSubject)
	must.Do(s, page.expect(http.StatusOK))
}

// checkWorkspaceWrites wants the old workspace to count against its owner's quota,
// to take a change, and to give its place back when it is deleted.
func (s *site) checkWorkspaceWrites() {
	create := func() response {
		return s.call("alice", http.MethodPut, blueGroup+"/workspaces/second", `{"properties": {"template": "web"}}`)
	}
	must.Do(s, create().expect(http.StatusBadRequest, "QuotaExceeded"))

	s.warren("alice", "", "create", "site", "--set", fmt.Sprint("port=", thirdPort), "--team", "blue", "--namespace", "blue")
	s.awaitApp(s.recordedRDEAgents()["ws-alice-site"].Service("web").HTTPSURL, "bob", thirdPort)

	s.warren("alice", "", "delete", "site", "--team", "blue", "--namespace", "blue")
	s.await("alice", s.operationPath(create()), `"status":"Succeeded"`)
}
