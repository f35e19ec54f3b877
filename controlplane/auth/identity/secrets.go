package identity

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
)

// The secrets in this file are derived from the signing key, so replicas need not store or share
// them.

// Derive returns a 32-byte secret that is different for each text.
func (a *Authority) Derive(text string) []byte {
	mac := hmac.New(sha256.New, a.signingKey.Seed())
	mac.Write([]byte("warren " + text))
	return mac.Sum(nil)
}

// ProviderToken returns the token that authenticates a resource provider. The provider's
// registration stores only the salt.
func (a *Authority) ProviderToken(salt string) string {
	return "wrp_" + hex.EncodeToString(a.Derive("provider v1 "+salt))
}

func (a *Authority) cipher(purpose string) cipher.AEAD {
	block, _ := aes.NewCipher(a.Derive("seal v1 " + purpose)) // NewCipher fails only for a key of the wrong size.
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// Seal encrypts a value, which must marshal as JSON, into text that fits a URL or a cookie.
func (a *Authority) Seal(purpose string, value any) string {
	plain, _ := json.Marshal(value)
	return base64.RawURLEncoding.EncodeToString(a.cipher(purpose).Seal(nil, nil, plain, nil))
}

// Unseal decrypts text into a value, and reports whether Seal made the text for the same purpose.
func (a *Authority) Unseal(purpose, text string, into any) bool {
	sealed, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return false
	}
	plain, err := a.cipher(purpose).Open(nil, nil, sealed, nil)
	return err == nil && json.Unmarshal(plain, into) == nil
}
