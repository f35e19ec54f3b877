package sshconfig

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/warren-rde/warren/internal/atomicfile"
)

func (f Files) key() string { return filepath.Join(f.Dir, "id_ed25519") }

// PublicKey returns the public half of the key for workloads. It makes the key if there is none.
func (f Files) PublicKey() (string, error) {
	text, err := os.ReadFile(f.key())
	if errors.Is(err, fs.ErrNotExist) {
		// If two commands get here at once, both use the key that the first one made.
		err = f.makeKey()
		if err == nil || errors.Is(err, fs.ErrExist) {
			text, err = os.ReadFile(f.key())
		}
	}
	if err != nil {
		return "", err
	}
	var public ssh.PublicKey
	signer, err := ssh.ParsePrivateKey(text)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok && locked.PublicKey != nil {
		public = locked.PublicKey
	} else if err != nil {
		return "", fmt.Errorf("%s is not an SSH key (%w); delete it to get a new one", f.key(), err)
	} else {
		public = signer.PublicKey()
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))), nil
}

func (f Files) makeKey() error {
	_, private, _ := ed25519.GenerateKey(nil) // The system's randomness does not fail.
	block, err := ssh.MarshalPrivateKey(private, "warren")
	if err != nil {
		return err
	}
	return atomicfile.Create(f.key(), pem.EncodeToMemory(block), 0o600)
}

// Identities returns the key for workloads, and the user's default keys, which ssh no
// longer tries by itself once any key is named.
func (f Files) Identities() []string {
	paths := []string{f.key()}
	for _, kind := range []string{"rsa", "ecdsa", "ecdsa_sk", "ed25519", "ed25519_sk"} {
		path := filepath.Join(f.Home, ".ssh", "id_"+kind)
		if _, err := os.Stat(path); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}
