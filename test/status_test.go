package test

import (
	"fmt"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestPortInUse(t *testing.T) {
	t.Parallel()
	in := up(t)
	squatter, port := listen(t, rig.Loopback(in.ports(1)))
	wanted := tcpService("wanted", serveTCP(t, echoBack))
	wanted.ExternalPort = port
	w, other := in.expose(wanted, echoService(t)), in.expose(echoService(t))

	mentions(t, w.waitCondition("PortsAssigned", "False").Message, fmt.Sprint(port), "in use")
	dialEcho(t, w.addr("echo"))
	dialEcho(t, other.addr("echo"))
	other.waitCondition("PortsAssigned", "True")

	squatter.Close()
	w.waitCondition("PortsAssigned", "True")
	dialEcho(t, in.entry.Addr(port))

	// Nor can an RDEAgent take a port from another, or from the gateway.
	for _, taken := range []int{port, in.entry.HTTPPort} {
		late := in.declare(rig.Service{Name: "late", Port: in.ports(1), Protocol: "TCP", ExternalPort: taken})
		mentions(t, late.waitCondition("PortsAssigned", "False").Message, fmt.Sprint(taken))
	}
	dialEcho(t, in.entry.Addr(port))
}

func TestExhaustedPortRange(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	site, err := r.NewSite(2)
	must.Do(t, err)
	in := upWith(t, r, rig.Options{Site: site})
	first, second := in.expose(echoService(t)), in.expose(echoService(t))
	third := in.expose(echoService(t), publicHTTP("web", serveText(t, "web")))

	mentions(t, third.waitCondition("PortsAssigned", "False").Message, fmt.Sprint(site.FirstTCPPort), fmt.Sprint(site.LastTCPPort))
	must.Do(t, in.get(third.url("web")).hasBody("web"))
	dialEcho(t, first.addr("echo"))
	conn := dialEcho(t, second.addr("echo"))

	in.warren("delete", first.name)
	third.waitCondition("PortsAssigned", "True")
	rigtest.Expect(t, "the freed address", third.addr("echo"), first.addr("echo"))
	first.agent.Kill()
	rigtest.Eventually(t, echoes(third.addr("echo")))
	must.Do(t, echo(conn))
}

// The newer RDEAgent sorts first by name, so only its age can make it lose.
func TestIdentityConflict(t *testing.T) {
	t.Parallel()
	in := up(t)
	declare := func(namespace string) *workload {
		w := &workload{install: in, name: namespace + "/studio"}
		w.apply(publicHTTP("web", serveText(t, namespace)))
		w.agentToken = in.token("agent", "studio", "-n", namespace)
		return w
	}
	older, newer := declare("team-b"), declare("team-a")
	older.connect(older.direct())
	mentions(t, newer.waitCondition("Conflict", "True").Message, "team-b")

	// With a token file the agent keeps trying.
	a := newer.direct()
	a.Token, a.Flags = "", []string{"--token-file", writeFile(t, in.rig, "token", newer.agentToken)}
	must.Do(t, in.start(a.Command()).WaitLog("connect"))
	must.Do(t, in.get(older.url("web")).hasBody("team-b"))

	in.warren("delete", "studio", "-n", "team-b")
	newer.waitPhase("Ready")
	rigtest.Eventually(t, func() error { return in.get(older.url("web")).hasBody("team-a") })
}

// Joined with hyphens, both would be user-a-b-c.
func TestOwnersCannotSpellEachOther(t *testing.T) {
	t.Parallel()
	in := up(t)
	for name, owner := range map[string]string{"b-c": "a", "c": "a-b"} {
		must.Do(t, in.cli.Apply(rig.Manifest(name, owner, publicHTTP("web", serveText(t, owner)))))
		w := &workload{install: in, name: name, agentToken: in.token("agent", name)}
		w.connect(w.direct())
		must.Do(t, in.get(w.url("web")).hasBody(owner))
	}
}
