package test

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	r := rigtest.New(t)
	bin := t.TempDir()
	must.Do(t, rig.Compile(bin, "examples/demo"))
	for _, program := range []string{"warrend", "warren", "warren-agent"} {
		must.Do(t, os.Symlink(filepath.Join(r.Bin, program), filepath.Join(bin, program)))
	}
	first, err := r.Ports(8)
	must.Do(t, err)
	command := rig.Command{
		Program: filepath.Join(bin, "demo"),
		Args:    []string{fmt.Sprint("-http-port=", first), fmt.Sprint("-https-port=", first+2), fmt.Sprint("-admin-port=", first+4), fmt.Sprint("-echo-port=", first+6)},
		// What an earlier experiment may have left in the shell.
		Env: []string{"WARREN_TOKEN=stale", "WARREN_DOMAIN=stale.localhost"},
	}
	gateway := &rig.Gateway{IP: "127.0.0.1"}
	client := &http.Client{Transport: &http.Transport{DialContext: gateway.DialContext, DisableKeepAlives: true}}

	// The second run finds the first one's data, and its HTTP port taken.
	for shift := range 2 {
		demo, err := r.Start(command)
		must.Do(t, err)
		must.Do(t, demo.WaitLog("Ctrl-C"))
		printed := func(pattern string) string {
			match := regexp.MustCompile(pattern).FindStringSubmatch(demo.Log())
			if match == nil {
				t.Fatalf("nothing matches %s in:\n%s", pattern, demo.Log())
			}
			return match[1]
		}

		files := printed(`Files +(\S+)`)
		rigtest.Expect(t, "the URL", files, fmt.Sprint("http://files.user-admin-demo.localhost:", first+shift))
		mentions(t, fetch(t.Context(), client, files).body, "hello.txt")
		mentions(t, fetch(t.Context(), client, printed(`WebSocket +(\S+)`)).body, "new WebSocket")
		conn := dial(t, "127.0.0.1:"+printed(`nc 127.0.0.1 (\d+)`))
		replies := bufio.NewReader(conn)
		_, err = replies.ReadString('\n')
		must.Do(t, err)
		must.Do(t, checkDelivery(conn, replies))

		cli := r.CLI(rig.Host{}, printed(`WARREN_CONFIG="(.+)"`))
		token, err := cli.Token("user", "admin")
		must.Do(t, err)
		private := printed(`curl .* (http\S+)`)
		must.Do(t, fetch(t.Context(), client, private).hasStatus(http.StatusUnauthorized))
		must.Do(t, fetch(t.Context(), client, private, "Warren-Token", token).hasStatus(http.StatusOK))

		mentions(t, must.Get(cli.Output("get", "templates"))(t), "python")
		mentions(t, fetch(t.Context(), client, fmt.Sprint("http://localhost:", first+shift, restapi.WorkloadsPath, "?api-version=", restapi.Version),
			"Authorization", "Bearer "+token).body, `"name":"demo"`, `"mine":true`)
		if _, err := exec.LookPath("ssh"); err == nil {
			rigtest.Expect(t, "the shell's output", must.Get(cli.Output("ssh", "--ssh-config", os.DevNull, "demo", "--", "echo hello"))(t), "hello\n")
		}

		sleeperURL := printed(`Sleeper +(\S+)`)
		before := fetch(t.Context(), client, sleeperURL)
		must.Do(t, before.hasStatus(http.StatusOK))
		if shift == 0 { // Its ttl is long enough for a person, so once will do.
			_, err = cli.WaitPhase("nap", "Sleeping")
			must.Do(t, err)
			after := fetch(t.Context(), client, sleeperURL)
			must.Do(t, after.hasStatus(http.StatusOK))
			if after.body == before.body {
				t.Errorf("the same process answered after its sleep: %s", after.body)
			}
		}

		must.Do(t, demo.Signal(os.Interrupt))
		exitsCleanly(t, demo)
		rigtest.Expect(t, "the complaints", fmt.Sprint(demo.Lines("level=")), "[]")
		// Listening also shows that warrend has gone.
		listen(t, rig.Loopback(first+shift))
	}
}
