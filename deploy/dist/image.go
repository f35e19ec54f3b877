package main

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// writeImage saves an image of one layer in the format of "docker save", which
// containerd, Docker and Podman all load.
func writeImage(path, reference, arch string, files []file) error {
	tag, err := name.NewTag(reference)
	if err != nil {
		return fmt.Errorf("naming the image: %w", err)
	}
	var content bytes.Buffer
	if err := writeTarGz(&content, files); err != nil {
		return err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil })
	if err != nil {
		return err
	}
	created := v1.Time{Time: epoch}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Created: created, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/warrend"},
			User:       "65532:65532",
			Labels: map[string]string{
				"org.opencontainers.image.title":    "Warren",
				"org.opencontainers.image.version":  tag.TagStr(),
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return err
	}
	if image, err = mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: created}}); err != nil {
		return err
	}
	return tarball.WriteToFile(path, tag, image)
}

// readRoots returns the CA bundle for an image, which needs it to reach an identity provider. If
// path is empty, it uses this machine's bundle.
func readRoots(path string) (file, error) {
	// These are the bundle's paths on Debian, Fedora, openSUSE and macOS.
	paths := []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}
	if path != "" {
		paths = []string{path}
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return file{}, fmt.Errorf("reading the CA bundle: %w", err)
		case !x509.NewCertPool().AppendCertsFromPEM(data):
			return file{}, fmt.Errorf("the CA bundle %s has no certificate in PEM", path)
		}
		return file{"etc/ssl/certs/ca-certificates.crt", 0o644, data}, nil
	}
	return file{}, fmt.Errorf("there is no CA bundle at %q; name one with --ca-bundle", paths)
}
