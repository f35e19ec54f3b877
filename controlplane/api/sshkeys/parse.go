package sshkeys

import (
	"crypto/rsa"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/crypto/ssh"

	"github.com/warren-rde/warren/internal/restapi"
)

const (
	maxKeyLine    = 3 << 10 // RSA with 16,384 bits fits.
	maxKeyComment = 100
	minRSABits    = 2048
)

// parseSSHKey never quotes the line, which may be a private key by mistake.
func parseSSHKey(line string) (restapi.SSHKey, error) {
	line = strings.TrimSpace(line)
	switch {
	case strings.Contains(line, "PRIVATE KEY"):
		return restapi.SSHKey{}, errors.New("is a private key; give the contents of its .pub file")
	case len(line) > maxKeyLine:
		return restapi.SSHKey{}, fmt.Errorf("may have at most %d bytes", maxKeyLine)
	case !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && !unicode.IsPrint(r) }):
		return restapi.SSHKey{}, errors.New("must be one key, on one line of printable characters")
	}
	key, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil {
		return restapi.SSHKey{}, errors.New(`must be the line of a .pub file, such as "ssh-ed25519 AAAA... me@laptop"`)
	}
	if _, isCertificate := key.(*ssh.Certificate); isCertificate || len(options) > 0 {
		return restapi.SSHKey{}, errors.New("must be a plain public key, with no options and not a certificate")
	}
	if isWeak(key) {
		return restapi.SSHKey{}, fmt.Errorf(`is DSA, or RSA with fewer than %d bits; make a new one with "ssh-keygen -t ed25519"`, minRSABits)
	}
	return restapi.SSHKey{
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
