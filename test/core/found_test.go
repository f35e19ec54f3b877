package core

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func TestSharingFoundPortsAndShells(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lists its listening ports")
	}
	t.Parallel()
	s := newSite(t)
	alice, bob, port := s.alice, s.bob, serveHost(t)
	s.admin.warren("apply -f -", manifestHead+`WorkspaceTemplate
metadata: {name: machine}
spec:
  sharing: {maxAccess: public}
  workload: {autoPorts: 2, services: [{name: ssh, protocol: SSH}]}`, "created")
	alice.warren("create studio -t machine", "", "created")
	agent := s.Agent(strings.TrimSpace(alice.warren("token agent studio", "")))
	agent.Flags = []string{"--allow-ports", fmt.Sprint(port)}
	_, err := s.rig.Connect(agent)
	s.must(err)

	name := fmt.Sprint("port-", port)
	host := name + ".user-alice-studio"
	alice.awaitService(name, "200 host=localhost")
	bob.awaitService(name, "403")
	alice.warren("share studio", "", host, "(found", "warren ssh studio")
	alice.warren("unshare studio/"+name+" --remove", "", "error: ", "found and not added")
	if shown := alice.warren("share studio/"+name+" --with bob@example.com", "", host, "bob@example.com"); strings.Contains(shown, "found") {
		t.Errorf("a shared port is listed twice:\n%s", shown)
	}
	bob.awaitService(name, "200 host=localhost")
	alice.warren("unshare studio/"+name+" --remove", "", "removed")
	bob.awaitService(name, "403")
	alice.awaitService(name, "200")

	alice.warren("share studio/ssh --with bob@example.com", "", "exposes the workspace's secrets")
	alice.warren("share studio/ssh --access public", "", "error: ", "cannot be public")
}
