package test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// All five have the same service names, and each is used while the others are.
func TestFiveWorkloadsWithThreeServices(t *testing.T) {
	t.Parallel()
	rigtest.Need(t, "scp")
	in := up(t)
	var workloads []*workload
	var servers []*sshd
	for i := range 5 {
		sshd := startSSHD(in)
		servers = append(servers, sshd)
		workloads = append(workloads, in.expose(
			tcpService("ssh", sshd.Port),
			publicHTTP("files", serveText(t, fmt.Sprint("files ", i))),
			publicHTTP("ide", serveText(t, fmt.Sprint("ide ", i))),
		))
	}
	rigtest.Expect(t, "the number of tunnels", in.metric(in.agentGateway, "warren_gateway_agents"), 5)

	// The first workload loses its agent, which must not affect the others.
	for _, from := range []int{0, 1} {
		must.Do(t, inParallel(len(workloads)-from, func(i int) error {
			i += from
			w := workloads[i]
			for _, service := range []string{"files", "ide"} {
				for _, url := range []string{w.url(service), w.httpsURL(service)} {
					if err := w.get(url).hasBody(fmt.Sprint(service, " ", i)); err != nil {
						return err
					}
				}
			}
			return servers[i].copyRoundTrip(w.addr("ssh"))
		}))
		workloads[0].agent.Kill()
	}
	refused(t, in.rig, servers[1].Client("ssh", workloads[2].addr("ssh"), "workload", "true"), "host key")
}

// copyRoundTrip uploads a file with scp and reads it back with ssh.
func (s *sshd) copyRoundTrip(addr string) error {
	content := strings.Repeat(nonce(), 40_000)
	local, err := s.rig.WriteFile("local", []byte(content))
	if err != nil {
		return err
	}
	remote := filepath.Join(filepath.Dir(local), "remote")
	if _, err := s.rig.Output(s.Client("scp", addr, local, "workload:"+remote)); err != nil {
		return err
	}
	got, err := s.rig.Output(s.Client("ssh", addr, "workload", "cat", remote))
	if err == nil && got != content {
		err = fmt.Errorf("the %d bytes that came back are not the %d sent", len(got), len(content))
	}
	return err
}

func TestAddresses(t *testing.T) {
	t.Parallel()
	in := up(t, "--domain", "dev.eu.localhost")
	external := in.ports(1)
	fixed := tcpService("fixed", serveTCP(t, echoBack))
	fixed.ExternalPort = external
	w := in.expose(echoService(t), fixed, publicHTTP("web", serveText(t, "web")))

	id := "user-alice-" + w.name
	rigtest.Expect(t, "the service's ID", w.status.Service("web").ID, id+"-web")
	rigtest.Expect(t, "the URL", w.url("web"), fmt.Sprintf("http://web.%s.dev.eu.localhost:%d", id, in.entry.HTTPPort))
	rigtest.Expect(t, "the HTTPS URL", w.httpsURL("web"), fmt.Sprintf("https://web--%s.dev.eu.localhost:%d", id, in.entry.HTTPSPort))
	must.Do(t, in.get(w.url("web")).hasBody("web"))
	must.Do(t, in.get(w.httpsURL("web")).hasBody("web"))
	must.Do(t, in.get(w.url("web"), "Host", "echo."+id+".dev.eu.localhost").hasStatus(http.StatusNotFound))

	rigtest.Expect(t, "the external port", w.status.Service("fixed").Port, external)
	dialEcho(t, w.addr("fixed"))
	if port := w.status.Service("echo").Port; port < in.entry.FirstTCPPort || port > in.entry.LastTCPPort {
		t.Errorf("port %d is outside --tcp-ports", port)
	}

	mentions(t, in.warren("get"), w.name, "Ready")
	mentions(t, in.warren("describe", w.name), "alice", w.url("web"), fmt.Sprint(external), "websocket")
}

// The README's three commands, with the example's ports changed to ours and
// the client configuration in its default place.
func TestStudioExample(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	site, err := r.NewSite(1)
	must.Do(t, err)
	site.Dir = filepath.Join(r.Dir, ".warren")
	site.CAFile = filepath.Join(site.Dir, "ca.pem")
	in := upWith(t, r, rig.Options{Site: site})
	in.cli.Env = nil

	example, err := os.ReadFile("../examples/studio.yaml")
	must.Do(t, err)
	sshd, page := startSSHD(in), rand.Text()
	ours := strings.NewReplacer("port: 22\n", fmt.Sprintln("port:", sshd.Port), "port: 3000\n", fmt.Sprintln("port:", serveText(t, page)))
	manifest := ours.Replace(string(example))
	// Otherwise this would reach for a service of the machine's own.
	if strings.Count(manifest, " port:") != strings.Count(string(example), "port: 22\n")+strings.Count(string(example), "port: 3000\n") {
		t.Fatal("the example's ports have changed")
	}

	in.warren("apply", "-f", writeFile(t, r, "studio.yaml", manifest))
	w := &workload{install: in, name: "studio", agentToken: in.token("agent", "studio")}
	w.connect(rig.Agent{Server: fmt.Sprint("http://localhost:", site.HTTPPort), Token: w.agentToken, Transport: "auto"})

	sshd.session(w.addr("ssh"))
	must.Do(t, in.get(w.url("web")).hasBody(page))
}
