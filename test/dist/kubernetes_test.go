//go:build e2e && linux

package dist

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// testChartAndImage runs the image that the packaged chart names.
func testChartAndImage(t *testing.T, r release) {
	need(t, "containerd", "ctr", "runc")
	helm, packaged, imageFile := rigtest.Need(t, "helm"), filepath.Join(r.home, chart), filepath.Join(r.home, archiveName+".image.tar")
	const image = "warren:" + version

	run(t, r.home, helm, "lint", "--strict", packaged)
	rigtest.Expect(t, "the chart's versions", findAll(`(?m)^(?:version|appVersion): (\S+)`, run(t, r.home, helm, "show", "chart", packaged)), version)
	rendered := run(t, r.home, helm, "template", "warren", packaged, "--include-crds", "--set", "node.enabled=true")
	rigtest.Expect(t, "the chart has the CRD", strings.Contains(rendered, "name: rdeagents.frp.byai.io"), true)
	const images = `image(?:: "?|=)(warren[^"\s]*)`
	rigtest.Expect(t, "the chart's images", findAll(images, rendered), image)
	rigtest.Expect(t, "those of the chart in the archive", findAll(images, run(t, r.dir, helm, "template", "warren", "deploy/helm/warren")), image)
	rigtest.Expect(t, "the manifests' images", findAll(images, r.sh(r.dir, "cat deploy/k8s/*")), image)

	user := must.Get(must.Get(tarball.ImageFromPath(imageFile, nil))(t).ConfigFile())(t).Config.User
	rigtest.Expect(t, "the image's user", user, findAll(`runAsUser: ([1-9]\d*)`, rendered)+":"+findAll(`runAsGroup: ([1-9]\d*)`, rendered))

	ctr := r.startContainerd()
	ctr("images", "import", "--snapshotter=native", imageFile)
	// A kubelet looks for a name without a slash in the default registry's library.
	loaded := findAll(`(?m)^(\S+/library/`+regexp.QuoteMeta(image)+`)$`, ctr("images", "list", "--quiet"))
	if loaded == "" {
		t.Fatalf("containerd has no %s:\n%s", image, ctr("images", "list"))
	}
	for _, program := range []string{"warrend", "warren", "warren-agent", "warren-workspace"} {
		// The container's name is that of its cgroup, which other runs can see.
		name := fmt.Sprint(program, "-", os.Getpid())
		out := ctr("run", "--rm", "--read-only", "--snapshotter=native", "--cgroup=", loaded, name, "/"+program, "--version")
		rigtest.Expect(t, "the container's output", out, program+" version "+version)
	}
}

// startContainerd starts containerd with the machine's own directories, and returns its client.
func (m *machine) startContainerd() (ctr func(args ...string) string) {
	m.t.Helper()
	m.mountEmpty("/run")
	m.mountEmpty("/var/lib")
	// The second plugin would create /opt/containerd.
	config := must.Get(m.WriteFile("containerd.toml", []byte(`version = 2
		disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]`)))(m.t)
	containerd := m.start(rig.Host{Prefix: m.enter}, "containerd", "--config", config)
	must.Do(m.t, containerd.WaitLog("successfully booted"))
	return func(args ...string) string {
		m.t.Helper()
		return m.root(slices.Concat([]string{"ctr", "--address=/run/containerd/containerd.sock", "--namespace=k8s.io"}, args)...)
	}
}

// findAll returns the distinct texts that a pattern's group matches.
func findAll(pattern, text string) string {
	var all []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), " ")
}
