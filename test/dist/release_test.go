//go:build e2e && linux

package dist

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const (
	version = "7.8.9-rc.1"
	// archiveName names the archive, its directory and the image's file.
	archiveName = "warren-" + version + "-linux-" + runtime.GOARCH
	chart       = "warren-" + version + ".tgz"
)

// A release is in the home of a machine's user, with the archive unpacked in dir.
type release struct {
	*machine
	dir string
}

func TestRelease(t *testing.T) {
	need(t, "make")
	t.Parallel()
	out := t.TempDir()
	// With -trimpath, every dependency would be compiled again.
	run(t, must.Get(rigtest.Root())(t), "make", "dist", "VERSION=v"+version, "PLATFORMS=linux/"+runtime.GOARCH, "ARGS=--trimpath=false --out='"+out+"'")

	// The subtests run one at a time, because they use the same ports.
	for _, test := range []struct {
		name string
		run  func(*testing.T, release)
	}{{"archive", testArchive}, {"systemd", testUnits}, {"kubernetes", testChartAndImage}} {
		t.Run(test.name, func(t *testing.T) {
			m := newMachine(t, nil)
			must.Do(t, os.CopyFS(m.home, os.DirFS(out)))
			m.sh(m.home, `tar -xzf "$1"`, archiveName+".tar.gz")
			test.run(t, release{m, filepath.Join(m.home, archiveName)})
		})
	}
}

// testArchive follows the README.
func testArchive(t *testing.T, r release) {
	rigtest.Expect(t, "sha256sum", r.sh(r.home, "sha256sum --strict -c SHA256SUMS"), archiveName+".image.tar: OK\n"+archiveName+".tar.gz: OK\n"+chart+": OK")
	r.expectVersion(filepath.Join(r.dir, "bin"), version)
	for file, text := range map[string]string{"LICENSE": "Apache", "README.md": "# Warren", "docs/guides/install.md": "systemd", "THIRD-PARTY-LICENSES": "go.etcd.io/bbolt"} {
		rigtest.Expect(t, file+" mentions "+text, strings.Contains(r.sh(r.dir, `cat "$1"`, file), text), true)
	}

	serveStudio(t)
	// The default ports are the clone's.
	server := r.start(r.user(r.dir, nil), "bin/warrend", "up", "--http-port=18080", "--https-port=18443", "--admin-port=0")
	must.Do(t, server.WaitLog("Warren is ready"))
	r.sh(r.dir, "bin/warren apply -f examples/studio.yaml; bin/warren token agent studio > token")
	agent := r.start(r.user(r.dir, nil), "bin/warren-agent", "--server", "http://localhost:18080", "--token-file", "token")
	useStudio(t, func() string { return r.sh(r.dir, "bin/warren get studio -o json") })
	rigtest.Expect(t, "the owner of the data", r.root("stat", "-c", "%u", filepath.Join(r.home, ".warren", "etcd")), nobody)
	stop(t, agent, server)
}
