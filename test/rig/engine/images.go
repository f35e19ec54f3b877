//go:build linux

package engine

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/test/rig"
)

// The images that the engine has from the start. They are not in the registry. Each has the users
// root and dev (1000), and its command is a shell.
const (
	// BusyBox has nothing else.
	BusyBox = Registry + "/busybox:1"
	// Git adds git, bash and ssh.
	Git = Registry + "/git:1"
	// NonRoot is Git with dev as its user.
	NonRoot = Registry + "/nonroot:1"
)

func (e *Engine) loadImages() error {
	var group errgroup.Group
	group.Go(func() error { return e.Import(BusyBox, "sh") })
	group.Go(func() error {
		if err := e.Import(Git, "bash", "git", "ssh", "/usr/lib/git-core/git-remote-http", "/usr/lib/git-core/git-remote-https"); err != nil {
			return err
		}
		return e.Build(NonRoot, "FROM "+Git+"\nUSER dev", nil)
	})
	return group.Wait()
}

var libraryPattern = regexp.MustCompile(`\s(/\S+) \(0x`)

// Import makes an image of BusyBox and some of this machine's programs, with their libraries.
// shell is sh, or else one more program. Programs that are given by name go in /bin.
func (e *Engine) Import(image, shell string, programs ...string) error {
	root, err := os.MkdirTemp(e.rig.Dir, "image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)
	if shell != "sh" {
		programs = append(programs, shell)
	}
	err = writeFiles(root, map[string]string{
		"etc/passwd":        "root:x:0:0:root:/root:/bin/" + shell + "\ndev:x:1000:1000::/home/dev:/bin/" + shell + "\n",
		"etc/group":         "root:x:0:\ndev:x:1000:\n",
		"root/.profile":     "",
		"home/dev/.profile": "",
	})
	if err != nil {
		return err
	}
	copies := []string{caBundle, caBundle} // pairs of source and target
	var sources []string
	for _, program := range append(programs, "busybox") {
		source, err := exec.LookPath(program)
		if err != nil {
			return err
		}
		if !filepath.IsAbs(program) {
			program = "/bin/" + program
		}
		sources, copies = append(sources, source), append(copies, source, program)
	}
	listing, _ := exec.Command("ldd", sources...).Output() // It fails for a static program.
	for _, match := range libraryPattern.FindAllStringSubmatch(string(listing), -1) {
		if !slices.Contains(copies, match[1]) {
			copies = append(copies, match[1], match[1])
		}
	}
	const script = `set -e
		while [ $# -gt 0 ]; do install -D "$1" ".$2"; shift 2; done
		for applet in $(busybox --list); do [ -e "bin/$applet" ] || ln -s busybox "bin/$applet"; done
		mkdir -p usr/bin usr/share/git-core/templates && ln -s /bin/env usr/bin/env
		mkdir -m 1777 tmp && chmod 755 . && chown -R 1000:1000 home/dev
		tar -cf "$PWD.tar" .`
	defer os.Remove(root + ".tar")
	if _, err := e.rig.Output(rig.Command{Program: "sh", Args: append([]string{"-c", script, "sh"}, copies...), Dir: root}); err != nil {
		return err
	}
	_, err = e.Output("import", "--change", `CMD ["/bin/`+shell+`"]`, "--change", "ENV PATH=/usr/local/bin:/usr/bin:/bin", root+".tar", image)
	return err
}

// Build makes an image from a Dockerfile and the files that it copies.
func (e *Engine) Build(image, dockerfile string, files map[string]string) error {
	dir, err := os.MkdirTemp(e.rig.Dir, "build-")
	if err != nil {
		return err
	}
	if err := errors.Join(writeFiles(dir, files), writeFiles(dir, map[string]string{"Dockerfile": dockerfile})); err != nil {
		return err
	}
	args := []string{"build", "--tag", image, dir}
	if e.Kind == Podman {
		args = append(args, "--format", "docker", "--layers=false") // Its search of the cache fails while another test removes an image.
	}
	_, err = e.Output(args...)
	return err
}

// Publish is Build for an image that is then only in the registry. Its name starts with Registry.
func (e *Engine) Publish(image, dockerfile string, files map[string]string) error {
	if !strings.HasPrefix(image, Registry+"/") {
		return errors.New(image + " is not in " + Registry)
	}
	err := e.Build(image, dockerfile, files)
	for _, verb := range []string{"push", "rmi"} {
		if err == nil {
			_, err = e.Output(verb, image)
		}
	}
	return err
}
