package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const chartDir = "deploy/helm/warren"

// sources are the files that a release takes from the tree, as they are shipped.
type sources struct {
	// image is the name under which the chart and the manifests expect the image.
	image   string
	licence file
	// docs goes in every archive. deployment goes only in archives that contain the server.
	docs, deployment []file
	// chart has names that are relative to the chart's directory.
	chart []file
}

var chartVersions = regexp.MustCompile(`(?m)^(version|appVersion):.*$`)

// readSources reads the files to ship, and writes the version into the chart and into every
// reference to Warren's image.
func readSources(tree fs.FS, version string) (s sources, err error) {
	var chart struct {
		AppVersion string `yaml:"appVersion"`
	}
	var values struct{ Image struct{ Repository string } }
	if err := readYAML(tree, chartDir+"/Chart.yaml", &chart); err != nil {
		return s, err
	}
	if err := readYAML(tree, chartDir+"/values.yaml", &values); err != nil {
		return s, err
	}
	s.image = values.Image.Repository + ":" + version
	oldImage := regexp.MustCompile(`\b` + regexp.QuoteMeta(values.Image.Repository+":"+chart.AppVersion) + `\b`)

	if s.docs, err = readFiles(tree, "LICENSE", "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs", "examples/studio.yaml"); err != nil {
		return s, err
	}
	s.licence = s.docs[0]
	if s.deployment, err = readFiles(tree, "deploy", "examples/kubernetes"); err != nil {
		return s, err
	}
	for i := range s.deployment {
		f := &s.deployment[i]
		f.data = oldImage.ReplaceAllLiteral(f.data, []byte(s.image))
		if f.name == chartDir+"/Chart.yaml" {
			f.data = chartVersions.ReplaceAll(f.data, []byte("$1: "+version))
		}
		if name, ok := strings.CutPrefix(f.name, chartDir+"/"); ok {
			s.chart = append(s.chart, file{name, f.mode, f.data})
		}
	}
	return s, nil
}

// checkTracked refuses files that Git does not track, so that a stray key or values file is never
// released.
func checkTracked(dir string, files []file) error {
	if _, err := os.Stat(filepath.Join(dir, ".git")); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	out, err := exec.Command("git", "-C", dir, "ls-files", "-z", "--others", "--directory").Output()
	if err != nil {
		return fmt.Errorf("asking Git which files it tracks: %w", err)
	}
	for untracked := range strings.SplitSeq(string(out), "\x00") {
		for _, f := range files {
			if strings.HasPrefix(f.name+"/", strings.TrimSuffix(untracked, "/")+"/") {
				return fmt.Errorf("%s would be released, but Git does not track it; add it, or move it away", f.name)
			}
		}
	}
	return nil
}

func readYAML(tree fs.FS, name string, into any) error {
	data, err := fs.ReadFile(tree, name)
	if err != nil {
		return fmt.Errorf("%w; run this in the repository's root", err)
	}
	if err := yaml.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// readFiles reads files and whole directories, and follows symbolic links. It skips Go code, test
// data, generators and hidden files. Of a file's mode it keeps only whether the file is executable.
func readFiles(tree fs.FS, names ...string) ([]file, error) {
	var files []file
	for _, name := range names {
		if base := path.Base(name); base[0] == '.' || base == "testdata" || base == "generate" || path.Ext(base) == ".go" {
			continue
		}
		info, err := fs.Stat(tree, name)
		if err != nil {
			return nil, err
		}
		if info.IsDir() {
			inside, err := readDir(tree, name)
			if err != nil {
				return nil, err
			}
			files = append(files, inside...)
			continue
		}
		f := file{name: name, mode: 0o644}
		if info.Mode()&0o100 != 0 {
			f.mode = 0o755
		}
		if f.data, err = fs.ReadFile(tree, name); err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}

func readDir(tree fs.FS, dir string) ([]file, error) {
	entries, err := fs.ReadDir(tree, dir)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		names = append(names, path.Join(dir, entry.Name()))
	}
	return readFiles(tree, names...)
}
