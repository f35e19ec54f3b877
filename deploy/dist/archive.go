package main

import (
	"archive/tar"
	"archive/zip"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"
)

// epoch is the time of every file and image. A real one would make each build
// differ, and zip cannot go back to 1970.
var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// A file is a member of an archive. It has no owner and no time, so an archive
// depends on nothing else.
type file struct {
	name string
	mode fs.FileMode
	data []byte
}

// under returns the files as they are named in a directory.
func under(dir string, files []file) []file {
	files = slices.Clone(files)
	for i := range files {
		files[i].name = path.Join(dir, files[i].name)
	}
	return files
}

// members adds the files' directories, and puts all in order.
func members(files []file) []file {
	all := slices.Clone(files)
	for _, f := range files {
		for dir := path.Dir(f.name); dir != "."; dir = path.Dir(dir) {
			all = append(all, file{name: dir + "/", mode: fs.ModeDir | 0o755})
		}
	}
	slices.SortFunc(all, func(a, b file) int { return cmp.Compare(a.name, b.name) })
	return slices.CompactFunc(all, func(a, b file) bool { return a.name == b.name })
}

func writeTarGz(w io.Writer, files []file) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, f := range members(files) {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: f.name, Mode: int64(f.mode.Perm()), Size: int64(len(f.data)), ModTime: epoch}
		if f.mode.IsDir() {
			header.Typeflag = tar.TypeDir
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(f.data); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func writeZip(w io.Writer, files []file) error {
	archive := zip.NewWriter(w)
	for _, f := range members(files) {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: epoch}
		header.SetMode(f.mode)
		member, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := member.Write(f.data); err != nil {
			return err
		}
	}
	return archive.Close()
}

// writeArchive makes a zip or a compressed tar, as the name says.
func writeArchive(name string, files []file) error {
	write := writeTarGz
	if path.Ext(name) == ".zip" {
		write = writeZip
	}
	out, err := os.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(write(out, files), out.Close())
}
