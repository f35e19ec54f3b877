package test

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestFoundPort(t *testing.T) {
	t.Parallel()
	foundPort(t, cluster(t))
}

// foundPort leaves the app's late port out of the spec, and follows its link through sleep.
func foundPort(t *testing.T, in *install) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lists its listening ports")
	}
	s := in.app(rig.Spec{AutoPorts: 4})
	web, late := s.spec.Services[0].Port, s.spec.Services[1].Port
	s.spec.Services = s.spec.Services[:1]
	s.flags = []string{"--allow-ports", fmt.Sprintf("%d,%d", web, late)} // This leaves out the echo port, and other tests'.
	listen := s.setControlFile(slowFile)
	s.launch().waitListening("web")
	listen()
	s.wait(func(a rig.RDEAgent) bool { return len(a.Status.Ports) > 0 })
	found := s.status.Status.Ports[0]
	if len(s.status.Status.Ports) != 1 || found.Port != late || found.Label == "" {
		t.Fatalf("found %+v, want only port %d and its program", s.status.Status.Ports, late)
	}
	mentions(t, s.warren("describe", s.name), found.URL)

	owner, stranger := in.token("user", "alice"), in.token("user", "bob")
	for _, url := range []string{found.URL, found.HTTPSURL} {
		rigtest.Eventually(t, func() error { return in.get(url, "Warren-Token", owner).hasBody(appPage) })
		must.Do(t, in.get(url).hasStatus(http.StatusUnauthorized))
		must.Do(t, in.get(url, "Warren-Token", stranger).hasStatus(http.StatusForbidden))
	}
	if host := in.get(found.URL+"/mirror", "Warren-Token", owner).mirroredRequest(t).Host; !strings.HasPrefix(host, "localhost") {
		t.Errorf("the app sees the host %q", host)
	}

	// The link wakes the workload. Its request waits for the port, and nothing else does.
	s.warren("sleep", s.name)
	s.waitAsleep()
	listen = s.setControlFile(slowFile)
	answered := make(chan reply, 1)
	go func() { answered <- in.get(found.URL, "Warren-Token", owner) }()
	s.waitPhase("Ready")
	s.waitCondition("ServicesListening", "True")
	must.Do(t, s.postLine("web", nonce()))
	listen()
	must.Do(t, (<-answered).hasBody(appPage))

	s.spec.AutoPorts = 0
	s.applySpec()
	rigtest.Eventually(t, func() error { return in.get(found.URL, "Warren-Token", owner).hasStatus(http.StatusNotFound) })
}
