package image

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
)

// ownRegistry is in the names of the images that Warren makes. No engine can pull from it.
const ownRegistry = "warren.invalid"

// ownRepository is that of Warren's own image, whose tag is a digest of its files.
const ownRepository = ownRegistry + "/warren"

// caBundle is where Go programs first look for the system's certificates.
const caBundle = "/etc/ssl/certs/ca-certificates.crt"

type ownImage struct {
	mu   sync.Mutex // held while the image is made
	name string
}

// Own returns the name of Warren's own image, which it makes if the engine lacks it. The image has
// /warren-agent, /warren-workspace and this machine's trusted certificates, and names no user or command.
func (i *Images) Own(ctx context.Context) (string, error) {
	i.own.mu.Lock()
	defer i.own.mu.Unlock()
	if i.own.name != "" {
		if _, err := i.config.Engine.ImageInspect(ctx, i.own.name); !errdefs.IsNotFound(err) {
			return i.own.name, err
		}
	}
	name, err := i.makeOwn(ctx)
	if err != nil {
		return "", fmt.Errorf("making Warren's image: %w", err)
	}
	i.own.name = name
	return name, nil
}

func (i *Images) makeOwn(ctx context.Context) (string, error) {
	dir := i.config.ProgramDir
	if dir == "" {
		self, err := os.Executable()
		if err != nil {
			return "", err
		}
		dir = filepath.Dir(self)
	}
	hash := sha256.New()
	if err := writeOwn(hash, dir); err != nil {
		return "", err
	}
	name := fmt.Sprintf("%s:%x", ownRepository, hash.Sum(nil)[:8])
	if _, err := i.config.Engine.ImageInspect(ctx, name); !errdefs.IsNotFound(err) {
		return name, err
	}
	archive, finish := pipe(func(w io.Writer) error { return writeOwn(w, dir) })
	result, err := i.config.Engine.ImageImport(ctx, client.ImageImportSource{Source: archive, SourceName: "-"}, name, client.ImageImportOptions{})
	if err == nil {
		defer result.Close()
		err = readMessages(result, func(message) {})
	}
	return name, errors.Join(finish(), err)
}

// writeOwn writes the same archive for the same files.
func writeOwn(w io.Writer, programDir string) error {
	archive := tar.NewWriter(w)
	err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777})
	for _, dir := range []string{"etc/", "etc/ssl/", "etc/ssl/certs/"} {
		err = errors.Join(err, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755}))
	}
	if bundle := hostCABundle(); bundle != "" {
		err = errors.Join(err, addFile(archive, caBundle[1:], bundle, 0o644))
	}
	for _, program := range []string{"warren-agent", "warren-workspace"} {
		path := filepath.Join(programDir, program)
		if err == nil {
			err = checkStatic(path)
		}
		if err == nil {
			err = addFile(archive, program, path, 0o755)
		}
	}
	if err != nil {
		return err
	}
	return archive.Close()
}

// hostCABundle returns the file in which this machine's distribution keeps its certificates, or nothing.
func hostCABundle() string {
	for _, path := range []string{os.Getenv("SSL_CERT_FILE"), caBundle, "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

func checkStatic(path string) error {
	file, err := elf.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s is missing; install it beside warrend", path)
	} else if err != nil {
		return fmt.Errorf("%s is not a Linux program: %w", path, err)
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return fmt.Errorf("%s needs a C library, which a container may lack; build it with CGO_ENABLED=0", path)
	}
	return nil
}

func addFile(archive *tar.Writer, name, path string, mode int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil {
		err = archive.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: info.Size()})
	}
	if err == nil {
		_, err = io.Copy(archive, file)
	}
	return err
}
