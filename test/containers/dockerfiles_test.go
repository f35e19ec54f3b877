//go:build e2e && linux

package containers

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/engine"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// No public registry is in reach, so each Dockerfile is built on a stand-in for its base image.
func TestShippedDockerfiles(t *testing.T) {
	t.Parallel()
	dockerOnly(t)
	root := must.Get(rigtest.Root())(t)
	tests := map[string]struct {
		standIn func(t *testing.T, root, name string)
		// commands must succeed in the image.
		commands [][]string
	}{
		"deploy/Dockerfile": {standInForGo, [][]string{
			{"/warrend", "--version"}, {"/warren", "--version"}, {"/warren-agent", "--version"}, {"/warren-workspace", "--version"},
		}},
		"examples/controller/Dockerfile": {standInForPython, [][]string{
			{"env", "SOCKET_DIR=/tmp", "DATA_DIR=/tmp", "PYTHONPATH=/app", "python", "-c", "import controller"},
		}},
	}
	listing := must.Get(exec.Command("find", root, "-name", ".?*", "!", "-path", root, "-prune", "-o", "-name", "Dockerfile*", "-printf", "%P\n").Output())(t)
	rigtest.Expect(t, "the count of Dockerfiles", len(strings.Fields(string(listing))), len(tests))

	for file, test := range tests {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			_, from, _ := strings.Cut(string(must.Get(os.ReadFile(filepath.Join(root, file)))(t)), "\nFROM ")
			base, _, _ := strings.Cut(from, " AS ")
			test.standIn(t, root, base[strings.LastIndex(base, " ")+1:])

			// Compiling can take longer than the rig's limit.
			tag := "shipped/" + strings.ToLower(file)
			build := newRig(t).Cmd(t.Context(), eng.Command("build", "--network", "host", "--file", filepath.Join(root, file), "--tag", tag, root))
			if out, err := build.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			for _, command := range test.commands {
				must.Get(eng.Output(append([]string{"run", "--rm", "--network", "none", "--entrypoint", command[0], tag}, command[1:]...)...))(t)
			}
		})
	}
}

// standInForGo makes an image whose go command sends its directory and arguments here, and gets
// /out back. So the real compiler works on what the Dockerfile has copied, with this machine's caches.
func standInForGo(t *testing.T, _, name string) {
	const server = `read -r cgo; read -r args; mkdir src out; tar -xC src
		(cd src && CGO_ENABLED=$cgo GOPROXY=off GOFLAGS="$GOFLAGS -buildvcs=false -ldflags=-w" go ${args// \/out\// ../out/} >&2) && tar -c out`
	l, dir := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t), t.TempDir()
	t.Cleanup(func() { l.Close() })
	go rig.Serve(l, func(conn net.Conn) { //nolint:errcheck // It ends with the test.
		cmd := exec.Command("bash", "-c", `cd "$(mktemp -dp "$0")" || exit; `+server, dir)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = conn, conn, os.Stderr
		_ = cmd.Run() // Without an archive, the step fails.
	})
	must.Do(t, eng.Build(name, "FROM "+engine.BusyBox+"\nCOPY go /bin/", map[string]string{
		"go": "#!/bin/sh\n(echo \"$CGO_ENABLED\"; echo \"$*\"; tar -c .) | nc " + strings.Replace(l.Addr().String(), ":", " ", 1) + " | tar -xC /\n",
	}))
}

// standInForPython makes an image of the Python of make tools, in which pip finds all that it is asked for.
func standInForPython(t *testing.T, root, name string) {
	const script = `set -e; python=$(readlink -f "$0/.tools/python")
		libraries=$(ldd "$python"/bin/python "$python"/lib/python3.*/site-packages/grpc*/{,_cython/}*.so 2>/dev/null | grep -oP '\s\K/(usr/)?lib\S+(?= \()' | sort -u)
		tar -chf "$1/libraries.tar" $libraries
		tar -cf "$1/python.tar" --exclude={ruff,mypy,mypyc,'*__mypyc*',test,'*.a','libicu*','libtcl*','libtk*','lib*san.*'} "$python"/{bin,lib}
		printf 'FROM %s\nADD *.tar /\nENV PATH=%s/bin:/bin PIP_NO_INDEX=1\n' "$2" "$python" >"$1/Dockerfile"`
	dir := t.TempDir()
	must.Get(newRig(t).Output(rig.Command{Program: "bash", Args: []string{"-c", script, root, dir, engine.BusyBox}}))(t)
	must.Get(eng.Output("build", "--tag", name, dir))(t)
}
