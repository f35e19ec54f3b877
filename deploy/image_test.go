//go:build e2e

package deploy

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// match returns the first group of a pattern in a file.
func match(t *testing.T, file, pattern string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	groups := regexp.MustCompile("(?m)" + pattern).FindSubmatch(data)
	if groups == nil {
		t.Fatalf("%s has nothing like %s", file, pattern)
	}
	return string(groups[1])
}

func TestDockerfileFitsChart(t *testing.T) {
	t.Parallel()
	pod := withValues("").render(t).pods(t)["gateway"]
	user := pod.Spec.SecurityContext
	for _, test := range []struct{ file, pattern, want string }{
		{"Dockerfile", `golang:(\S+)`, match(t, "../go.mod", `^go (\d+\.\d+)`)},
		{"Dockerfile", `^USER (\S+)`, fmt.Sprintf("%d:%d", *user.RunAsUser, *user.RunAsGroup)},
		{"Dockerfile", `docker build .*-t (\S+)`, pod.Spec.Containers[0].Image},
		{manual, `docker build .*-t (\S+)`, pod.Spec.Containers[0].Image},
	} {
		if got := match(t, test.file, test.pattern); got != test.want {
			t.Errorf("%s has %s, want %s", test.file, got, test.want)
		}
	}
}

// The programs are built by the Dockerfile's own command.
func TestPrograms(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	build := strings.Replace(match(t, "Dockerfile", `^RUN (.*go build.*)`), "/out/", `"$1/"`, 1)
	if _, err := run("", "sh", "-c", "cd .. && export GOFLAGS=-buildvcs=false && "+build, "sh", root); err != nil {
		t.Fatal(err)
	}
	if _, err := run("", filepath.Join(root, "warren-agent"), "--version"); err != nil {
		t.Error(err)
	}
	t.Run("flags", func(t *testing.T) { testFlags(t, root) })
	t.Run("lifecycle", func(t *testing.T) { testLifecycle(t, root) })
}

func testFlags(t *testing.T, root string) {
	for name, in := range variants {
		all := in.render(t)
		files := find[corev1.ConfigMap](t, all, "ConfigMap", in.release+"-controlplane").Data
		for component, pod := range all.pods(t) {
			container := pod.Spec.Containers[0]
			args := slices.Clone(container.Command[1:])
			for _, arg := range container.Args {
				args = append(args, strings.ReplaceAll(arg, "$(POD_IP)", "192.0.2.1"))
				if _, file, _ := strings.Cut(arg, "="); path.IsAbs(file) && !mounted(pod, files, file) {
					t.Errorf("%s: %s has %s, but no such file", name, component, arg)
				}
			}
			// Help is shown only once all flags have been parsed.
			t.Run(name+"/"+component, func(t *testing.T) {
				if _, err := run("", filepath.Join(root, container.Command[0]), append(args, "--help")...); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

// mounted reports whether a pod has a file or directory. files are in its ConfigMap.
func mounted(pod *corev1.Pod, files map[string]string, file string) bool {
	volumes := map[string]corev1.Volume{}
	for _, volume := range pod.Spec.Volumes {
		volumes[volume.Name] = volume
	}
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		switch volume := volumes[mount.Name]; {
		case mount.MountPath == file:
			return true
		case mount.MountPath != path.Dir(file):
		case volume.ConfigMap != nil:
			return files[path.Base(file)] != ""
		case volume.Secret != nil:
			items := volume.Secret.Items
			return items == nil || slices.ContainsFunc(items, func(item corev1.KeyToPath) bool { return item.Path == path.Base(file) })
		}
	}
	return false
}
