//go:build e2e && linux

package containers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/engine"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// The image has one program, no /tmp and no users, and its /etc/profile overwrites PATH.
func TestSSHInABareImage(t *testing.T) {
	d := newDeveloper(t)
	const image = "localhost/bare:1"
	must.Do(t, eng.Build(image, "FROM "+engine.BusyBox+` AS full
RUN mkdir -p /out/bin /out/etc && cp -L /bin/sh /out/bin/sh && echo PATH=/bin >/out/etc/profile && for d in lib lib64; do [ ! -e /$d ] || cp -rL /$d /out; done
FROM scratch
COPY --from=full /out /
ENV PATH=/opt/tools:/bin
USER 4321
CMD ["/bin/sh"]`, nil))
	must.Do(t, d.site.CLI.Apply(fmt.Sprintf(`{"apiVersion": "frp.byai.io/v1beta1", "kind": "RDEAgent", "metadata": {"name": "bare"}, "spec": {
		"owner": "alice@example.test", "services": [{"name": "ssh", "protocol": "SSH"}],
		"workloadContainer": {"image": %q, "env": [{"name": "COLOUR", "value": "teal"}]}}}`, image)))
	d.site.workload(t, "bare").awaitPhase("Ready")

	terminal := d.cli.Command("ssh", "bare", "-o", "RequestTTY=force")
	terminal.Stdin = `[ -t 0 ] && echo "[$COLOUR $PATH]"; while read -r key uid _; do [ $key != Uid: ] || echo "user=$uid"; done </proc/self/status; exit` + "\n"
	d.expect(terminal, "[teal /opt/tools:/bin]", "user=4321")

	config, file := filepath.Join(t.TempDir(), "config"), filepath.Join(t.TempDir(), "file")
	must.Do(t, os.WriteFile(file, []byte("copied\n"), 0o600))
	must.Do(t, os.WriteFile(config, fmt.Appendf(nil, "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nProxyCommand '%s/warren' connect bare/ssh\n", d.site.rig.Bin), 0o600))
	d.expect(rig.Command{Program: "scp", Args: []string{"-F", config, file, "bare:/dev/shm/"}, Env: d.cli.Env})
	out := d.expect(rig.Command{Program: "ssh-agent", Env: d.cli.Env, Args: []string{
		"ssh", "-q", "-A", "-F", config, "bare", `read -r text </dev/shm/file; [ -O /dev/shm/file -a -S "$SSH_AUTH_SOCK" ] && echo $text`,
	}})
	rigtest.Expect(t, "the file, with an agent forwarded", strings.TrimSpace(out), "copied")
}
