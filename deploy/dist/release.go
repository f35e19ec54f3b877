package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const sumsFile = "SHA256SUMS"

var releaseName = regexp.MustCompile(`^(warren-\d.*\.(tar\.gz|zip|image\.tar|tgz)|` + sumsFile + `)$`)

// A release is a directory with all the files of one version.
type release struct {
	version, dir, caBundle string
	platforms              []platform
	trimPath               bool
}

// write reads its inputs first, because compiling takes minutes, and writes the
// checksums last, so that a release which was cut short has none.
func (r release) write() error {
	src, err := readSources(os.DirFS("."), r.version)
	if err != nil {
		return err
	}
	if err := checkTracked(".", slices.Concat(src.docs, src.deployment)); err != nil {
		return err
	}
	var roots file
	if slices.ContainsFunc(r.platforms, platform.hasServer) {
		if roots, err = readRoots(r.caBundle); err != nil {
			return err
		}
	}
	if err := clearRelease(r.dir); err != nil {
		return err
	}
	if err := writeArchive(r.nextFile(".tgz"), inDir("warren", append(src.chart, src.licence))); err != nil {
		return err
	}
	for _, p := range r.platforms {
		if err := r.writePlatform(p, src, roots); err != nil {
			return err
		}
	}
	return writeSums(r.dir)
}

// nextFile returns the path of the release file with a suffix, and prints it to show progress.
func (r release) nextFile(suffix string) string {
	path := filepath.Join(r.dir, "warren-"+r.version+suffix)
	fmt.Println(path)
	return path
}

func (r release) writePlatform(p platform, src sources, roots file) error {
	extension := ".tar.gz"
	if p.os == "windows" {
		extension = ".zip"
	}
	archive := r.nextFile("-" + p.String() + extension)
	programs, err := p.compile(r.version, r.trimPath)
	if err != nil {
		return err
	}
	thirdParty, err := notices(p)
	if err != nil {
		return err
	}
	// The layout is that of a clone after make, so the manual's commands work in both.
	files := slices.Concat(inDir("bin", programs), src.docs, []file{thirdParty})
	if p.hasServer() {
		files = append(files, src.deployment...)
		if err := writeImage(r.nextFile("-"+p.String()+".image.tar"), src.image, p.arch, append(programs, roots, src.licence, thirdParty)); err != nil {
			return err
		}
	}
	return writeArchive(archive, inDir(strings.TrimSuffix(filepath.Base(archive), extension), files))
}

// clearRelease creates or empties dir. It fails if dir holds anything but release files.
func clearRelease(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return os.MkdirAll(dir, 0o755) //nolint:gosec // A release is for others to read.
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !releaseName.MatchString(entry.Name()) {
			return fmt.Errorf("%s is no part of a release; move it, or choose another directory with --out", filepath.Join(dir, entry.Name()))
		}
	}
	for _, entry := range entries {
		if err := os.Remove(filepath.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// writeSums lists the directory's files as sha256sum does.
func writeSums(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(data), entry.Name())
	}
	path := filepath.Join(dir, sumsFile)
	fmt.Println(path)
	return os.WriteFile(path, sums.Bytes(), 0o644) //nolint:gosec // A release is for others to read.
}
