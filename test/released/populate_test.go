package released

import (
	"crypto/ed25519"
	"encoding/json"
	"net/http"
	"os"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/warren-rde/warren/test/must"
)

// populate has a release store one of everything, apart from a provider's resources.
func (s *site) populate() {
	s.createUsers()

	// Deleting this leaves a gap, which allocating the ports afresh would close.
	s.createRDEAgent("deleted")
	s.Agents["revoked with its RDEAgent"] = s.warren("root", "", "token", "agent", "deleted")
	// Templates are checked against their teams before anything is applied.
	manifests := strings.Split(string(must.Get(os.ReadFile("testdata/manifests.yaml"))(s)), "---\n")
	for _, manifest := range manifests {
		s.warren("root", manifest, "apply", "-f", "-")
	}
	s.createWorkspace()
	s.warren("root", "", "delete", "deleted")

	for name, rdeAgent := range map[string]string{"studio": "studio", "sleeper": "sleeper", "revoked": "studio", "revoked by offboarding": "left"} {
		s.Agents[name] = s.warren("root", "", "token", "agent", rdeAgent)
	}
	s.warren("root", "", "token", "revoke", s.Agents["revoked"])
	s.warren("root", "", "offboard", "carol")
	s.ProviderToken = s.warren("root", "", "token", "provider", providerName)

	page, cookie := s.signIn(doraSubject)
	must.Do(s, page.expect(http.StatusOK))
	s.LoginCookie = cookie
	s.connectAgents()
}

func (s *site) createUsers() {
	token := func(args ...string) string {
		return s.warren("", "", append([]string{"token", "user", "--expires", tokenLifetime.String()}, args...)...)
	}
	s.Users["root"] = token("root", "--admin")
	s.Users["alice"] = token("alice")
	s.Users["frank"] = token("frank")
	s.Users["revoked"] = token("alice")
	s.warren("root", "", "token", "revoke", s.Users["revoked"])
	s.Users["revoked with all of bob's"] = token("bob")
	s.warren("root", "", "token", "revoke", "--user", "bob")
	s.Users["bob"] = token("bob")
	s.Users["revoked by offboarding"] = token("carol")

	for _, comment := range []string{"laptop", "desktop"} {
		s.warren("alice", s.newPublicKey(comment), "ssh-key", "add", "-")
	}
}

func (s *site) newPublicKey(comment string) string {
	public, _, err := ed25519.GenerateKey(nil)
	must.Do(s, err)
	line := ssh.MarshalAuthorizedKey(must.Get(ssh.NewPublicKey(public))(s))
	return strings.TrimSpace(string(line)) + " " + comment
}

func (s *site) createWorkspace() {
	alice := func(args ...string) string {
		return s.warren("alice", "", append(args, "--team", "blue", "--namespace", "blue")...)
	}
	alice("create", "site", "--template", "web", "--set", "port="+strconv.Itoa(appPort),
		"--set", "login=alice", "--set", "flavour=fancy", "--set", "ratio=1.5", "--set", "debug=true")
	alice("share", "site/web", "--with", "bob", "--with", "group:staff")
	alice("share", "site", strconv.Itoa(secondPort), "--name", "extra", "--access", "public")
	s.Agents["workspace"] = alice("token", "agent", "site")
	s.recordOperation(s.call("alice", http.MethodPatch, blueGroup+"/workspaces/site", `{"tags": {"project": "moon"}}`), "Succeeded")
}

// populateProvider stores things whose operations have succeeded, failed and not ended.
func (s *site) populateProvider() {
	s.await("root", core+"/resourceProviders/"+providerName, `"ready":true`)
	put := func(name string, size int) response {
		return s.call("alice", http.MethodPut, things+"/"+name, `{"tags": {"colour": "green"}, "properties": {"size": `+strconv.Itoa(size)+`}}`)
	}
	// The second operation moves the first to a record of its own.
	s.recordOperation(put("made", 1), "Succeeded")
	s.recordOperation(put("made", 2), "Succeeded")
	s.recordOperation(put("refused", 3), "Failed")
	s.PendingOperation = s.operationPath(put("pending", 4))
	s.recordAnswer("alice", things+"/made")
	s.recordAnswer("alice", things+"/refused")
}

func (s *site) operationPath(accepted response) string {
	s.Helper()
	path, ok := strings.CutPrefix(accepted.header.Get("Azure-AsyncOperation"), publicURL)
	if !ok {
		s.Fatalf("there is no operation in %+v", accepted)
	}
	return path
}

func (s *site) recordOperation(accepted response, status string) {
	path := s.operationPath(accepted)
	s.await("alice", path, `"status":"`+status+`"`)
	s.recordAnswer("alice", path)
}

// recordAnswers records all that the API shows, once the statuses have settled.
func (s *site) recordAnswers() {
	s.await("root", rdeAgents+"studio", `"phase":"Ready"`, `"state":"Listening"`)
	s.await("root", "/subscriptions/default/resourceGroups/blue"+core+"/rdeAgents/ws-alice-site", `"phase":"Ready"`, `"state":"Listening"`)
	for _, name := range []string{"suspended", "left"} {
		s.await("root", rdeAgents+name, `"phase":"Suspended"`)
	}
	s.await("root", rdeAgents+"sleeper", `"phase":"Sleeping"`)

	for _, path := range []string{
		"/subscriptions", "/subscriptions/default" + core + "/rdeAgents", "/subscriptions/default" + core + "/templates",
		blueGroup + "/templates", blueGroup + "/workspaces", core + "/resourceProviders", core + "/me",
	} {
		s.recordAnswer("root", path)
	}
	for _, path := range []string{"/subscriptions", blueGroup + "/workspaces/site", core + "/sshKeys", core + "/me"} {
		s.recordAnswer("alice", path)
	}
}

func (s *site) recordAnswer(user, path string) {
	s.Helper()
	got, a := s.call(user, http.MethodGet, path, ""), answer{User: user, Path: path}
	must.Do(s, got.expect(http.StatusOK))
	must.Do(s, json.Unmarshal([]byte(got.body), &a.Body))
	s.Answers = append(s.Answers, a)
}
