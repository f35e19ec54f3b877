//go:build e2e && linux

package containers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig/engine"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestWorkloadIsIsolatedFromItsFirstInstruction(t *testing.T) {
	t.Parallel()
	s := newSite(t, "--admin-bind", "0.0.0.0")
	adminPort := s.Admin[strings.LastIndex(s.Admin, ":")+1:]
	probes := probeScript("admin "+eng.Lab.IP()+" "+adminPort, "link-local "+must.Get(linkLocalListener())(t), "git "+engine.GitHost+" 443")
	spec := fmt.Sprintf("workloadContainer: {image: IMAGE, command: [sh, -c, %q]}", "("+probes+"; echo) >>/tmp/reached; WAITS")
	w := s.workload(t, "isolated").apply(spec)
	const reached = "cat /tmp/reached | xargs"
	w.awaitOutput("workload", reached, "git")
	rigtest.Expect(t, "the use of a packet socket", w.sh("arping -c 1 -I eth0 "+eng.Outside.IP+" 2>&1 | grep -c 'not permitted'"), "1")

	// The agent's next run has a new namespace.
	must.Get(eng.Output("kill", w.id("warren-agent")))(t)
	w.awaitOutput("workload", reached, "git git")

	ip := strings.Replace(eng.Lab.IP(), "198.18.", "198.19.", 1)
	must.Do(t, netlab.RunIP(nil, "address add "+ip+"/32 dev lo"))
	later := probeScript("admin " + ip + " " + adminPort)
	w.awaitOutput("workload", later, "")
	w.apply(spec + ", podTemplate: {metadata: {annotations: {frp.byai.io/allow-egress: " + ip + "}}}")
	w.awaitOutput("workload", later, "admin")
}
