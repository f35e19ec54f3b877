package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"testing/fstest"
	"time"
)

// epoch is the timestamp of every file and image. The real time would make each build different,
// and zip cannot represent 1970.
var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// A file is a member of an archive. It has no owner and no timestamp, so archives are reproducible.
type file struct {
	name string
	mode fs.FileMode
	data []byte
}

// inDir returns the files with dir prefixed to their names.
func inDir(dir string, files []file) []file {
	files = slices.Clone(files)
	for i := range files {
		files[i].name = path.Join(dir, files[i].name)
	}
	return files
}

// asFS returns the files and their directories as a file system, which is read in sorted order.
func asFS(files []file) fs.FS {
	tree := fstest.MapFS{}
	for _, f := range files {
		tree[f.name] = &fstest.MapFile{Data: f.data, Mode: f.mode, ModTime: epoch}
		for dir := path.Dir(f.name); dir != "."; dir = path.Dir(dir) {
			tree[dir] = &fstest.MapFile{Mode: fs.ModeDir | 0o755, ModTime: epoch}
		}
	}
	return tree
}

func writeTarGz(w io.Writer, files []file) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	return errors.Join(archive.AddFS(asFS(files)), archive.Close(), compressed.Close())
}

func writeZip(w io.Writer, files []file) error {
	archive := zip.NewWriter(w)
	return errors.Join(archive.AddFS(asFS(files)), archive.Close())
}

// writeArchive writes a zip file if name ends in .zip, and otherwise a gzipped tar file.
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
