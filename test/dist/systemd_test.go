//go:build e2e && linux

package dist

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// testUnits installs the archive and starts the units as systemd would. Of their sandbox, it
// applies only the user and the capabilities.
func testUnits(t *testing.T, r release) {
	need(t, "systemd-analyze", "systemd-sysusers")
	units := filepath.Join(r.dir, "deploy", "systemd")
	server, agent := filepath.Join(units, "warrend.service"), filepath.Join(units, "warren-agent.service")
	r.mountEmpty("/usr/local/bin")
	r.root("sh", "-c", `install "$1"/bin/* /usr/local/bin`, "sh", r.dir)
	r.verifyUnits(server, agent)
	for _, unit := range []string{server, agent} {
		// A unit without a sandbox scores 96.
		r.root("systemd-analyze", "security", "--offline=true", "--threshold=30", unit)
	}

	accounts := t.TempDir()
	must.Do(t, os.Mkdir(filepath.Join(accounts, "etc"), 0o700))
	r.root("systemd-sysusers", "--root", accounts, filepath.Join(units, "warren.conf"))
	rigtest.Expect(t, "the account", r.root("cut", "-d:", "-f1", filepath.Join(accounts, "etc", "passwd")), settings(t, server, "User")[0])
	r.mountEmpty("/var/lib")
	r.root("install", "-d", "-m", "700", "-o", nobody, "-g", nobody, "/var/lib/"+settings(t, server, "StateDirectory")[0])

	serveStudio(t)
	startServer := func() *rig.Process {
		p := r.startUnit(server, "WARREN_HTTP_PORT=80", "WARREN_HTTPS_PORT=443", "WARREN_ADMIN_PORT=0")
		must.Do(t, p.WaitLog("Warren is ready"))
		return p
	}
	warren := func(args ...string) string {
		return r.root(slices.Concat([]string{"/usr/local/bin/warren", "--config", "/var/lib/warren/config"}, args)...)
	}
	get := func() string { return warren("get", "studio", "-o", "json") }

	warrend := startServer()
	warren("apply", "-f", filepath.Join(r.dir, "examples", "studio.yaml"))
	ca := filepath.Join(r.home, "ca.pem")
	r.root("install", "-m", "644", "/var/lib/warren/ca.pem", ca)
	agentSettings := []string{"WARREN_SERVER=wss://localhost", "WARREN_CA_FILE=" + ca, "WARREN_TOKEN=" + warren("token", "agent", "studio")}
	running := r.startUnit(agent, agentSettings...)
	port, url := useStudio(t, get)
	rigtest.Expect(t, "the URL", url, "http://web.user-alice-studio.localhost")
	stop(t, running, warrend)

	// A restart stands in for an upgrade.
	warrend, running = startServer(), r.startUnit(agent, agentSettings...)
	must.Do(t, running.WaitLog("connected"))
	portAfter, _ := useStudio(t, get)
	rigtest.Expect(t, "the port after a restart", portAfter, port)
	stop(t, running, warrend)

	// Each variable that the examples suggest must be a flag's.
	for unit, help := range map[string]string{server: "warrend up --help", agent: "warren-agent --help"} {
		flags := r.sh("/", help)
		for _, match := range regexp.MustCompile(`(?m)^#?WARREN_(\w+)=`).FindAllStringSubmatch(string(must.Get(os.ReadFile(example(t, unit)))(t)), -1) {
			flag := "--" + strings.ToLower(strings.ReplaceAll(match[1], "_", "-"))
			rigtest.Expect(t, help+" has "+flag, strings.Contains(flags, "  "+flag+" "), true)
		}
	}
}

// verifyUnits also fails for what systemd only warns of, such as an unknown setting.
func (m *machine) verifyUnits(units ...string) {
	m.t.Helper()
	for line := range strings.Lines(m.root(append([]string{"systemd-analyze", "verify"}, units...)...)) {
		if strings.Contains(line, "warren") { // The machine's own units are loaded too.
			m.t.Errorf("systemd-analyze verify: %s", line)
		}
	}
}

// startUnit runs a unit's ExecStart, with its example's variables and then more.
func (m *machine) startUnit(unit string, more ...string) *rig.Process {
	m.t.Helper()
	env := settings(m.t, unit, "Environment")
	for line := range strings.Lines(string(must.Get(os.ReadFile(example(m.t, unit)))(m.t))) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			env = append(env, line)
		}
	}
	var capabilities []string
	for _, name := range settings(m.t, unit, "AmbientCapabilities") {
		if slices.Contains(settings(m.t, unit, "CapabilityBoundingSet"), name) {
			capabilities = append(capabilities, strings.ToLower(strings.TrimPrefix(name, "CAP_")))
		}
	}
	return m.start(m.user("/", append(env, more...), capabilities...), settings(m.t, unit, "ExecStart")...)
}

// example returns the path of what is shipped for a unit's EnvironmentFile.
func example(t *testing.T, unit string) string {
	return filepath.Join(filepath.Dir(unit), filepath.Base(settings(t, unit, "EnvironmentFile")[0]))
}

// settings returns the words that a unit gives for a key.
func settings(t *testing.T, unit, key string) (words []string) {
	t.Helper()
	for line := range strings.Lines(string(must.Get(os.ReadFile(unit))(t))) {
		if value, ok := strings.CutPrefix(line, key+"="); ok {
			words = append(words, strings.Fields(value)...)
		}
	}
	return words
}
