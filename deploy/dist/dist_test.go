package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// test/dist builds and uses a whole release. These tests cover the cases that would be too slow
// there.

func TestSources(t *testing.T) {
	tree := fstest.MapFS{"deploy/start": {Mode: 0o700}, chartDir + "/linked": {Mode: fs.ModeSymlink, Data: []byte("../../k8s")}}
	for name, text := range map[string]string{
		"LICENSE": "", "README.md": "", "CHANGELOG.md": "", "CONTRIBUTING.md": "", "docs/a.md": "", "examples/studio.yaml": "", "examples/kubernetes/a.yaml": "",
		"deploy/doc.go": "", "deploy/.a.swp": "", "deploy/testdata/a": "", "deploy/generate/a.yaml": "",
		chartDir + "/Chart.yaml":  "apiVersion: v2\nversion: 0.1.0\nappVersion: 0.1.0\n",
		chartDir + "/values.yaml": "image: {repository: warren}",
		"deploy/k8s/a.yaml":       "[warren:0.1.0, warren:0.1.01, other:0.1.0]",
	} {
		tree[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o600}
	}
	src, err := readSources(tree, "1.2.3")
	must.Do(t, err)
	got := map[string]string{}
	for _, f := range slices.Concat(src.deployment, inDir("chart", src.chart)) {
		got[f.name] = f.mode.String() + " " + string(f.data)
	}
	want := map[string]string{
		"deploy/start":               "-rwxr-xr-x ",
		"deploy/k8s/a.yaml":          "-rw-r--r-- [warren:1.2.3, warren:0.1.01, other:0.1.0]",
		"examples/kubernetes/a.yaml": "-rw-r--r-- ",
	}
	for _, dir := range []string{chartDir, "chart"} {
		want[dir+"/Chart.yaml"] = "-rw-r--r-- apiVersion: v2\nversion: 1.2.3\nappVersion: 1.2.3\n"
		want[dir+"/values.yaml"] = "-rw-r--r-- image: {repository: warren}"
		want[dir+"/linked/a.yaml"] = want["deploy/k8s/a.yaml"]
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestUntrackedFilesAreRefused(t *testing.T) {
	git, dir := rigtest.Need(t, "git"), t.TempDir()
	must.Do(t, os.CopyFS(dir, fstest.MapFS{".gitignore": {Data: []byte("*.key")}, "deploy/a": {}, "deploy/a.key": {}, "deploy/mine/values.yaml": {}}))
	must.Do(t, checkTracked(dir, []file{{name: "deploy/a.key"}})) // The directory is not a Git repository yet.
	must.Do(t, exec.Command(git, "-C", dir, "init").Run())
	must.Do(t, exec.Command(git, "-C", dir, "add", "deploy/a").Run())
	must.Do(t, checkTracked(dir, []file{{name: "deploy/a"}}))
	for _, name := range []string{"deploy/a.key", "deploy/mine/values.yaml"} {
		if err := checkTracked(dir, []file{{name: "deploy/a"}, {name: name}}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("with %s: got %v, want a refusal that names it", name, err)
		}
	}
}

func TestSameBytesAtAnotherTimeAndInAnotherOrder(t *testing.T) {
	for name, write := range map[string]func(string, []file) error{
		"a.tar.gz":    writeArchive,
		"a.zip":       writeArchive,
		"a.image.tar": func(path string, files []file) error { return writeImage(path, "warren:1", "arm64", files) },
	} {
		synctest.Test(t, func(t *testing.T) {
			files := []file{{"a/b/c", 0o755, []byte("c")}, {"a/d", 0o644, []byte("d")}}
			var results [2][]byte
			for i := range results {
				path := filepath.Join(t.TempDir(), name)
				must.Do(t, write(path, files))
				data, err := os.ReadFile(path)
				must.Do(t, err)
				results[i] = data
				slices.Reverse(files)
				time.Sleep(time.Hour)
			}
			if !bytes.Equal(results[0], results[1]) {
				t.Errorf("%s differs", name)
			}
		})
	}
}

func TestTarHasWritableDirectoriesAndNoOwner(t *testing.T) {
	var data bytes.Buffer
	must.Do(t, writeTarGz(&data, []file{{"a/d", 0o644, nil}, {"a/b/c", 0o755, nil}}))
	archive := tar.NewReader(must.Get(gzip.NewReader(&data))(t))
	var got []string
	for h, err := archive.Next(); err == nil; h, err = archive.Next() {
		got = append(got, fmt.Sprint(h.FileInfo().Mode(), " ", h.Name, " ", h.Uid, " ", h.ModTime.Equal(epoch)))
	}
	want := []string{"drwxr-xr-x a/ 0 true", "drwxr-xr-x a/b/ 0 true", "-rwxr-xr-x a/b/c 0 true", "-rw-r--r-- a/d 0 true"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestZip(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.zip")
	must.Do(t, writeArchive(path, []file{{"a/bin/warren.exe", 0o755, []byte("MZ")}}))
	archive, err := zip.OpenReader(path)
	must.Do(t, err)
	defer archive.Close()
	if data, err := fs.ReadFile(archive, "a/bin/warren.exe"); string(data) != "MZ" {
		t.Errorf("got %q and %v", data, err)
	}
}

func TestClearRelease(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"SHA256SUMS", "warren-1.2.3.tgz", "warren-1.2.3-linux-arm64.image.tar", "warren-backup.tar.gz"} {
		must.Do(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	err := clearRelease(dir)
	if left, _ := os.ReadDir(dir); len(left) != 4 || err == nil || !strings.Contains(err.Error(), "warren-backup.tar.gz") {
		t.Fatalf("with an unrelated file: left %v, and got %v", left, err)
	}
	must.Do(t, os.Remove(filepath.Join(dir, "warren-backup.tar.gz")))
	must.Do(t, clearRelease(dir))
	if left, err := os.ReadDir(dir); len(left) != 0 || err != nil {
		t.Errorf("left %v, and got %v", left, err)
	}
}

func TestRefusals(t *testing.T) {
	second := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		`no release for "plan9/386"; choose from linux/amd64`: second(parsePlatforms([]string{"linux/arm64", "plan9/386"})),
		"platforms is empty":         second(parsePlatforms(nil)),
		`no CA bundle at ["absent"]`: second(readRoots("absent")),
		"main.go has no certificate": second(readRoots("main.go")),
		"in the repository's root":   second(readSources(fstest.MapFS{}, "1.2.3")),
		"naming the image":           writeImage(filepath.Join(t.TempDir(), "a"), "warren:1+2", "amd64", nil),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
