package sshkeys

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"math/big"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

func TestOnlyAPlainPublicKeyIsTaken(t *testing.T) {
	_, private, _ := ed25519.GenerateKey(nil)
	signer, _ := ssh.NewSignerFromKey(private)
	line := func(key ssh.PublicKey) string { return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) }
	plain := line(signer.PublicKey())
	short, _ := ssh.NewPublicKey(&rsa.PublicKey{N: new(big.Int).Lsh(big.NewInt(1), 1023), E: 65537})
	certificate := &ssh.Certificate{Key: signer.PublicKey(), CertType: ssh.UserCert, ValidPrincipals: []string{"dev"}}
	if err := certificate.SignCert(rand.Reader, signer); err != nil {
		t.Fatal(err)
	}

	key, err := parseSSHKey(" " + plain + "\tme at " + strings.Repeat("é", 200) + "\r\n")
	if err != nil || key.PublicKey != plain || key.Comment != "me at "+strings.Repeat("é", 94) || key.Fingerprint != ssh.FingerprintSHA256(signer.PublicKey()) {
		t.Errorf("got %+v, %v", key, err)
	}
	for given, want := range map[string]string{
		"":                                       "line of a .pub file",
		"ssh-ed25519 AAAA":                       "line of a .pub file",
		"# " + plain:                             "line of a .pub file",
		plain + "\n" + plain:                     "one key",
		plain + " \x1b[2J":                       "printable",
		`command="true" ` + plain:                "no options",
		line(certificate):                        "not a certificate",
		line(short):                              "2048 bits",
		plain + " " + strings.Repeat("a", 3<<10): "at most 3072",
		"-----BEGIN OPENSSH PRIVATE KEY-----\n":  "is a private key",
	} {
		if _, err := parseSSHKey(given); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", given, err, want)
		}
	}
}
