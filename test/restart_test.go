package test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestSamePortsAndTokensAfterKill(t *testing.T) {
	t.Parallel()
	in := up(t)
	// This leaves a gap in the allocated ports, which a fresh allocation would close.
	gone := in.declare(echoService(t))
	w := in.expose(echoService(t), tcpService("other", serveTCP(t, echoBack)), privateHTTP("web", serveText(t, "web")))
	in.warren("delete", gone.name)
	alice, revokedUser, revokedAgent := in.token("user", "alice"), in.token("user", "alice"), in.token("agent", w.name)
	in.token("revoke", revokedUser)
	in.token("revoke", revokedAgent)
	// These were made with the old CA and administrator's token.
	client := in.client()
	config, err := os.ReadFile(in.entry.Config)
	must.Do(t, err)
	in.cli = in.rig.CLI(rig.Host{}, writeFile(t, in.rig, "config", string(config)))
	before := w.status
	last := in.declare(echoService(t))

	in.entry.Kill()
	must.Do(t, in.entry.Start())

	// Ready means that the configuration is back, with its revocations.
	must.Do(t, fetch(t.Context(), client, w.httpsURL("web"), "Warren-Token", revokedUser).hasStatus(http.StatusUnauthorized))
	rigtest.Eventually(t, echoes(w.addr("echo")))
	dialEcho(t, w.addr("other"))
	must.Do(t, fetch(t.Context(), client, w.httpsURL("web"), "Warren-Token", alice).hasBody("web"))
	w.waitPhase("Ready")
	for _, s := range before.Status.Services {
		rigtest.Expect(t, "the port of "+s.Name, w.status.Service(s.Name).Port, s.Port)
	}
	addr := last.addr("echo")
	last.connect(last.direct())
	dialEcho(t, addr)
	refused(t, in.rig, in.cli.Command("get", gone.name), "not found")
	refused(t, in.rig, in.agentGateway.Agent(revokedAgent).Command(), "token")
}

func TestDataDirectory(t *testing.T) {
	t.Parallel()
	in := up(t)
	w := in.expose(echoService(t))

	second, ports := in.entry.Command, in.ports(3)
	second.Args = append(slices.Clone(second.Args),
		"--http-port", fmt.Sprint(ports), "--https-port", fmt.Sprint(ports+1), "--admin-port", fmt.Sprint(ports+2))
	refused(t, in.rig, second, in.entry.Dir, "in use")
	dialEcho(t, w.addr("echo")).Close()

	for _, path := range []string{in.entry.Dir, in.entry.Config} {
		info, err := os.Stat(path)
		must.Do(t, err)
		rigtest.Expect(t, "others' access to "+path, info.Mode().Perm()&0o077, 0)
	}

	in.stop(in.entry.Process)
	format := filepath.Join(in.entry.Dir, "format")
	must.Do(t, os.WriteFile(format, []byte("999\n"), 0o600))
	refused(t, in.rig, second, "999", "newer")
	kept, err := os.ReadFile(format)
	must.Do(t, err)
	rigtest.Expect(t, "the format", string(kept), "999\n")
}

// stop sends SIGTERM and expects a clean exit.
func (in *install) stop(p *rig.Process) {
	in.t.Helper()
	must.Do(in.t, p.Signal(syscall.SIGTERM))
	exitsCleanly(in.t, p)
}

func exitsCleanly(t *testing.T, p *rig.Process) {
	t.Helper()
	code, err := p.Wait()
	must.Do(t, err)
	rigtest.Expect(t, "the exit code of "+p.Name, code, 0)
}

func TestServerPortInUse(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	site, err := r.NewSite(1)
	must.Do(t, err)
	listen(t, rig.Loopback(site.HTTPPort))
	_, err = r.Up(rig.Options{Site: site})
	mentions(t, fmt.Sprint(err), "exit status 1", fmt.Sprint(site.HTTPPort), "in use")
}

// By default nothing leaves loopback. Beside the stated ports there are only
// Warren's internal ones, behind mutual TLS, and so there is none of etcd's.
func TestEtcdOpensNoPort(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("this reads /proc")
	}
	in := up(t)
	g := in.entry
	in.stop(g.Process)
	for _, flag := range []string{"--bind", "--admin-bind"} {
		i := slices.Index(g.Command.Args, flag)
		g.Command.Args = slices.Delete(g.Command.Args, i, i+2)
	}
	must.Do(t, g.Start())

	stated := []string{"tcp " + g.Addr(g.HTTPPort), "tcp " + g.Addr(g.HTTPSPort), "udp " + g.Addr(g.HTTPSPort), "tcp " + g.Admin}
	open := map[string]bool{}
	// The kernel's tables can skip a row while other sockets come and go.
	rigtest.Eventually(t, func() error {
		maps.Copy(open, listening(t, g.PID()))
		return equal("having seen the stated ports", slices.ContainsFunc(stated, func(s string) bool { return !open[s] }), false)
	})
	for socket := range open {
		if slices.Contains(stated, socket) {
			continue
		}
		port, ok := strings.CutPrefix(socket, "tcp 127.0.0.1:")
		if !ok {
			t.Fatalf("%s is open", socket)
		}
		shown, err := certificateAt("127.0.0.1:" + port)
		must.Do(t, err)
		mentions(t, fmt.Sprint(shown.URIs), "spiffe://warren/")
		must.Do(t, checkHandshakeRefused(t, "127.0.0.1:"+port, "localhost"))
	}
}

// waitListening returns the protocol and address of each socket at which a process
// can be reached.
func listening(t *testing.T, pid int) map[string]bool {
	t.Helper()
	fds, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	must.Do(t, err)
	own, found := map[string]bool{}, map[string]bool{}
	for _, fd := range fds {
		target, _ := os.Readlink(fd) // It may have been closed since.
		own[target] = true
	}
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6"} {
		rows, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table)) // There may be no IPv6.
		for row := range strings.Lines(string(rows)) {
			const stateListen = "0A"
			if f := strings.Fields(row); own["socket:["+f[9]+"]"] && (f[3] == stateListen || table[0] == 'u') {
				ip, hex, _ := strings.Cut(f[1], ":")
				port, _ := strconv.ParseUint(hex, 16, 16)
				found[fmt.Sprintf("%s %s:%d", table, strings.Replace(ip, "0100007F", "127.0.0.1", 1), port)] = true
			}
		}
	}
	return found
}
