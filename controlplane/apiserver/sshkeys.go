package apiserver

import (
	"context"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/crypto/ssh"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/controlplane/workspaces"
	"github.com/warren-rde/warren/internal/api"
)

const (
	sshKeysPrefix = "sshkeys/"
	sshKeysQueue  = "sshkeys"
	// sshKeysRecheck outlasts another replica's ignorance of a new workspace.
	sshKeysRecheck = 3 * time.Second

	maxKeyLine    = 3 << 10 // RSA with 16,384 bits fits.
	maxKeyComment = 100
	minRSABits    = 2048
)

// A keyring is one user's SSH keys. Each change puts it in a queue, so that it reaches
// their workspaces even if the request that made it fails half-way.
type keyring struct {
	User string       `json:"user"`
	Keys []api.SSHKey `json:"keys"`
}

func keyringKey(user string) string {
	return fmt.Sprintf("%s%x", sshKeysPrefix, sha256.Sum256([]byte(user)))
}

func decodeKeyring(value []byte) (ring keyring, err error) {
	if ring.Keys = []api.SSHKey{}; len(value) > 0 {
		err = json.Unmarshal(value, &ring)
	}
	return ring, err
}

func (s *Server) sshKeyRoutes() map[string]methods {
	const provider = "/providers/" + api.Provider
	return map[string]methods{
		provider + "/sshKeys":      {http.MethodGet: {handle: s.listSSHKeys}},
		provider + "/addSshKey":    {http.MethodPost: {handle: s.addSSHKey, forOwners: true}},
		provider + "/removeSshKey": {http.MethodPost: {handle: s.removeSSHKey, forOwners: true}},
	}
}

func (s *Server) sshKeys(ctx context.Context, user string) ([]api.SSHKey, error) {
	stored, err := s.Records.Get(ctx, keyringKey(user))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	ring, err := decodeKeyring(stored.Value)
	return ring.Keys, err
}

func (s *Server) authorizedKeys(ctx context.Context, user string) (lines []string, _ error) {
	keys, err := s.sshKeys(ctx, user)
	for _, key := range keys {
		lines = append(lines, strings.TrimSpace(key.PublicKey+" "+key.Comment))
	}
	return lines, err
}

// changeSSHKeys stores what change returns, which adds or removes keys, or neither.
// It calls wrote after a write, and then gives the keys to the user's workspaces.
func (s *Server) changeSSHKeys(ctx context.Context, user string, change func([]api.SSHKey) ([]api.SSHKey, error), wrote func()) error {
	var changed, pending bool
	err := store.Update(ctx, s.Records, keyringKey(user), func(stored *store.Record) (store.Edit, error) {
		ring, err := decodeKeyring(stored.Value)
		if err != nil {
			return store.Keep, err
		}
		had := len(ring.Keys)
		keys, err := change(ring.Keys)
		if changed, pending = len(keys) != had, stored.Work != nil; err != nil || !changed {
			return store.Keep, err
		}
		stored.Work = store.NewWork(sshKeysQueue)
		stored.Work.Wait = sshKeysRecheck
		stored.Value, err = json.Marshal(keyring{User: user, Keys: keys})
		return store.Write, err
	})
	if err != nil || !changed && !pending {
		return err
	} else if changed {
		wrote()
	}
	return s.builtin.controller.SpreadKeys(ctx, user)
}

// finishSSHKeys loses its lease to a further change.
func (b *builtin) finishSSHKeys(ctx context.Context, lease *queue.Lease) error {
	ring, err := decodeKeyring(lease.Value)
	if err == nil {
		err = b.controller.SpreadKeys(ctx, ring.User)
	}
	if err != nil {
		return err
	}
	return lease.Change(ctx, func(stored *store.Record) (store.Edit, error) {
		if stored.Work = nil; len(ring.Keys) == 0 {
			return store.Remove, nil
		}
		return store.Write, nil
	})
}

func (s *Server) listSSHKeys(r *request) (arm.Response, error) {
	keys, err := s.sshKeys(r.Context(), r.caller.User)
	return arm.Response{Status: http.StatusOK, Body: api.SSHKeyList{Value: keys}}, err
}

func withFingerprint(fingerprint string) func(api.SSHKey) bool {
	return func(key api.SSHKey) bool { return key.Fingerprint == fingerprint }
}

func (s *Server) addSSHKey(r *request) (arm.Response, error) {
	var body api.AddSSHKeyRequest
	if err := r.decode(&body); err != nil {
		return arm.Response{}, err
	}
	key, err := parseSSHKey(body.PublicKey)
	if err != nil {
		return arm.Response{}, arm.InvalidContent([]api.Error{arm.Detail("publicKey", err.Error())})
	}
	key.Added = time.Now().UTC().Truncate(time.Second)
	status := http.StatusOK
	err = s.changeSSHKeys(r.Context(), r.caller.User, func(keys []api.SSHKey) ([]api.SSHKey, error) {
		if i := slices.IndexFunc(keys, withFingerprint(key.Fingerprint)); i >= 0 {
			key = keys[i]
			return keys, nil
		} else if len(keys) >= workspaces.MaxUserKeys {
			return nil, arm.Refuse(http.StatusConflict, "TooManyKeys", "", `a user may have %d SSH keys; remove one with "warren ssh-key remove"`, workspaces.MaxUserKeys)
		}
		return append(keys, key), nil
	}, func() {
		status = http.StatusCreated
		s.audit(r, "SSH key added", "fingerprint", key.Fingerprint)
	})
	return arm.Response{Status: status, Body: key}, err
}

func (s *Server) removeSSHKey(r *request) (arm.Response, error) {
	var body api.RemoveSSHKeyRequest
	if err := r.decode(&body); err != nil {
		return arm.Response{}, err
	}
	var found bool
	err := s.changeSSHKeys(r.Context(), r.caller.User, func(keys []api.SSHKey) ([]api.SSHKey, error) {
		return slices.DeleteFunc(keys, withFingerprint(body.Fingerprint)), nil
	}, func() {
		found = true
		s.audit(r, "SSH key removed", "fingerprint", body.Fingerprint)
	})
	if err == nil && !found {
		err = arm.Refuse(http.StatusNotFound, "KeyNotFound", "fingerprint", `you have no SSH key with that fingerprint; "warren ssh-key list" shows yours`)
	}
	return arm.Response{Status: http.StatusNoContent}, err
}

// removeSSHKeys takes all of a user's keys from their account and their workspaces.
func (s *Server) removeSSHKeys(ctx context.Context, user string) error {
	return s.changeSSHKeys(ctx, user, func([]api.SSHKey) ([]api.SSHKey, error) { return []api.SSHKey{}, nil }, func() {})
}

// parseSSHKey never quotes the line, which may be a private key by mistake.
func parseSSHKey(line string) (api.SSHKey, error) {
	switch line = strings.TrimSpace(line); {
	case strings.Contains(line, "PRIVATE KEY"):
		return api.SSHKey{}, errors.New("is a private key; give the contents of its .pub file")
	case len(line) > maxKeyLine:
		return api.SSHKey{}, fmt.Errorf("may have at most %d bytes", maxKeyLine)
	case !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && !unicode.IsPrint(r) }):
		return api.SSHKey{}, errors.New("must be one key, on one line of printable characters")
	}
	key, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil {
		return api.SSHKey{}, errors.New(`must be the line of a .pub file, such as "ssh-ed25519 AAAA... me@laptop"`)
	}
	if _, isCertificate := key.(*ssh.Certificate); isCertificate || len(options) > 0 {
		return api.SSHKey{}, errors.New("must be a plain public key, with no options and not a certificate")
	}
	if isWeak(key) {
		return api.SSHKey{}, fmt.Errorf(`is DSA, or RSA with fewer than %d bits; make a new one with "ssh-keygen -t ed25519"`, minRSABits)
	}
	return api.SSHKey{
		Fingerprint: ssh.FingerprintSHA256(key), PublicKey: strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))),
		Comment: fmt.Sprintf("%.*s", maxKeyComment, comment),
	}, nil
}

func isWeak(key ssh.PublicKey) bool {
	if plain, ok := key.(ssh.CryptoPublicKey); ok {
		if r, ok := plain.CryptoPublicKey().(*rsa.PublicKey); ok {
			return r.N.BitLen() < minRSABits
		}
	}
	return key.Type() == "ssh-dss"
}
