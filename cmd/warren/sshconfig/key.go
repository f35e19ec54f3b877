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
)

func (f Files) key() string { return filepath.Join(f.Dir, "id_ed25519") }

// PublicKey returns that of the key for workloads, which it makes if there is none.
func (f Files) PublicKey() (string, error) {
	text, err := os.ReadFile(f.key())
	if errors.Is(err, fs.ErrNotExist) {
		// Of two commands that get here at once, both end up with the first one's.
		if err = f.makeKey(); err == nil || errors.Is(err, fs.ErrExist) {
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
	return place(f.key(), pem.EncodeToMemory(block), 0o600, os.Link)
}

// Identities returns the key for workloads, and those of the user's that ssh tries only
// as long as no other is named.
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
