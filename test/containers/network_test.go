//go:build e2e && linux

package containers

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/runtime/docker/image"
	"github.com/warren-rde/warren/controlplane/runtime/docker/network"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/engine"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// A sandbox is a workload's network, with the two packages that the runtime builds on.
type sandbox struct {
	network.Sandbox
	networks *network.Networks
	images   *image.Images
}

func newSandbox(t *testing.T, suffix string, config network.Config) *sandbox {
	t.Helper()
	config.Engine = eng.Client
	s := &sandbox{networks: network.New(config)}
	s.Network = strings.ToLower(strings.ReplaceAll(t.Name(), "/", "-")) + suffix
	s.Labels = map[string]string{"test": s.Network}
	s.images = image.New(image.Config{Engine: eng.Client, Podman: eng.Kind == engine.Podman, Networks: s.networks, ProgramDir: os.Getenv("WARREN_BIN"), Changed: func(string) {}})
	s.Image = must.Get(s.images.Own(t.Context()))(t)
	must.Do(t, s.networks.Ensure(t.Context(), s.Network, s.Labels))
	t.Cleanup(func() {
		s.images.Close()
		must.Do(t, s.networks.Remove(context.Background(), s.Network, s.Labels))
	})
	return s
}

// serve starts a container in the network, which answers HTTP on port 80.
func (s *sandbox) serve(t *testing.T) (id, ip string) {
	t.Helper()
	id = must.Get(eng.Output("run", "--detach", "--network", s.Network, "--stop-signal", "KILL", engine.BusyBox, "nc", "-ll", "-p", "80", "-e", "echo", "answer"))(t)
	t.Cleanup(func() { must.Get(eng.Output("rm", "--force", id))(t) })
	found := must.Get(eng.Client.ContainerInspect(t.Context(), id, client.ContainerInspectOptions{}))(t)
	return id, found.Container.NetworkSettings.Networks[s.Network].IPAddress.String()
}

// linkLocalListener stands in for a cloud's metadata service. It is on the lab's other host.
var linkLocalListener = sync.OnceValues(func() (string, error) {
	const ip = "169.254.77.1"
	if err := netlab.RunIP(eng.Outside.Prefix, "address add "+ip+"/32 dev eth0"); err != nil {
		return "", err
	}
	l, err := eng.Outside.Listen(ip + ":80")
	if err == nil {
		go rig.Serve(l, func(net.Conn) {}) //nolint:errcheck // It ends with the process.
	}
	return ip + " 80", err
})

// listenOnHost returns a port that is open on all addresses of the engine's machine.
func listenOnHost(t *testing.T) uint16 {
	l := must.Get(net.Listen("tcp", ":0"))(t) //nolint:gosec // It is in the test's own namespace.
	t.Cleanup(func() { l.Close() })
	go rig.Serve(l, func(net.Conn) {}) //nolint:errcheck // It ends with the test.
	return l.Addr().(*net.TCPAddr).AddrPort().Port()
}

// probeScript prints the names of the targets that accept a connection. Each is "NAME HOST PORT".
func probeScript(targets ...string) string {
	return `for target in '` + strings.Join(targets, "' '") + `'; do set -- $target; if nc -w 5 $2 $3 </dev/null >/dev/null 2>&1; then echo -n "$1 "; fi; done`
}

func TestNetworkRules(t *testing.T) {
	t.Parallel()
	hostPort, gatewayPort := listenOnHost(t), listenOnHost(t)
	s := newSandbox(t, "", network.Config{HostPorts: []uint16{gatewayPort}})
	id, ip := s.serve(t)
	neighbour, neighbourIP := s.serve(t) // Even one on the same bridge is out of reach.
	bridgeIP := netip.PrefixFrom(netip.MustParseAddr(ip), 29).Masked().Addr().Next()
	script := probeScript("self localhost 80", "git "+engine.GitHost+" 443", fmt.Sprint("gateway ", eng.Lab.IP(), " ", gatewayPort),
		fmt.Sprint("host ", eng.Lab.IP(), " ", hostPort), fmt.Sprint("bridge ", bridgeIP, " ", hostPort),
		"link-local "+must.Get(linkLocalListener())(t), "neighbour "+neighbourIP+" 80")
	expect := func(when, want string) {
		t.Helper()
		rigtest.Expect(t, "what is reached "+when, must.Get(eng.Output("exec", id, "sh", "-c", script))(t), want)
	}
	expect("without rules", "self git gateway host bridge link-local neighbour")

	must.Do(t, s.networks.Restrict(t.Context(), id, s.Sandbox))
	expect("with rules", "self git gateway")
	if out, _ := eng.Output("exec", neighbour, "nc", "-w", "1", ip, "80"); out != "" {
		t.Errorf("a connection came in, and got %q", out)
	}

	s.Allow = runtime.Prefixes("0.0.0.0/0", eng.Lab.IP()+"/32")
	must.Do(t, s.networks.Restrict(t.Context(), id, s.Sandbox))
	expect("with the host's address opened", "self git gateway host")

	must.Get(eng.Output("restart", "--time", "0", id))(t)
	must.Do(t, s.networks.Restrict(t.Context(), id, s.Sandbox))
	expect("after a restart", "self git gateway host")
}

// The engine gives the network no IPv6, so the test does.
func TestNetworkRulesForIPv6(t *testing.T) {
	t.Parallel()
	dockerOnly(t)
	s := newSandbox(t, "", network.Config{})
	id, _ := s.serve(t)
	inside := []string{"nsenter", "--net", "--target", must.Get(eng.Output("inspect", "--format", "{{.State.Pid}}", id))(t)}
	bridge := "br-" + must.Get(eng.Output("network", "inspect", "--format", "{{.Id}}", s.Network))(t)[:12]
	must.Get(newRig(t).Output(rig.Command{Host: rig.Host{Prefix: inside}, Program: "sh", Args: []string{"-c", "echo 0 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6"}}))(t)
	must.Do(t, netlab.RunIP(nil, "address add fe80::77/64 nodad dev "+bridge))
	must.Do(t, netlab.RunIP(inside, "address add fe80::78/64 nodad dev eth0"))

	script := probeScript(fmt.Sprintf("host fe80::77%%eth0 %v", listenOnHost(t)))
	rigtest.Expect(t, "what is reached without rules", must.Get(eng.Output("exec", id, "sh", "-c", script))(t), "host")
	must.Do(t, s.networks.Restrict(t.Context(), id, s.Sandbox))
	rigtest.Expect(t, "what is reached with rules", must.Get(eng.Output("exec", id, "sh", "-c", script))(t), "")
}

func TestNetworkIsSmallAndOwned(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, "", network.Config{})
	subnet := must.Get(eng.Client.NetworkInspect(t.Context(), s.Network, client.NetworkInspectOptions{}))(t).Network.IPAM.Config[0].Subnet
	if subnet.Bits() != 29 || !network.DefaultPool.Overlaps(subnet) {
		t.Errorf("the subnet is %s", subnet)
	}
	others := map[string]string{"test": "another"}
	must.Do(t, s.networks.Remove(t.Context(), s.Network, others))
	if err := s.networks.Ensure(t.Context(), s.Network, others); err == nil {
		t.Error("another installation removed the network, or took it over")
	}
}

func TestAgentSocketServesOnlyAgents(t *testing.T) {
	t.Parallel()
	dockerOnly(t)
	s := newSite(t)
	web := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", filepath.Join(s.Dir, "agents", "gateway.sock"))
	}}}
	for url, refused := range map[string]bool{
		"http://localhost/agent/secrets": false, "http://localhost/ws": false,
		"http://localhost/": true, "http://localhost/agent/../": true, "http://web.shop.localhost/agent/secrets": true,
	} {
		response, err := web.Get(url)
		must.Do(t, err)
		body := must.Get(io.ReadAll(response.Body))(t)
		response.Body.Close()
		if strings.Contains(string(body), "only agents") != refused || response.StatusCode < 400 {
			t.Errorf("%s: %s: %s", url, response.Status, body)
		}
	}
}

// forbiddenPort returns a port at an address of the engine's machine, to which nothing may connect.
func forbiddenPort(t *testing.T, ip string) string {
	l := must.Get(net.Listen("tcp", ip+":0"))(t)
	var reached atomic.Int32
	go rig.Serve(l, func(net.Conn) { reached.Add(1) }) //nolint:errcheck // It ends with the test.
	t.Cleanup(func() {
		l.Close()
		rigtest.Expect(t, "the count of connections to "+ip, reached.Load(), 0)
	})
	return l.Addr().String()
}
