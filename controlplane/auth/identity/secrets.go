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

// These secrets follow from the installation's key, so no replica need store or share them.

// Derive returns 32 secret bytes that differ for each text.
func (a *Authority) Derive(text string) []byte {
	mac := hmac.New(sha256.New, a.signingKey.Seed())
	mac.Write([]byte("warren " + text))
	return mac.Sum(nil)
}

// ProviderToken returns the secret of a provider's link, whose registration keeps only the salt.
func (a *Authority) ProviderToken(salt string) string {
	return "wrp_" + hex.EncodeToString(a.Derive("provider v1 "+salt))
}

func (a *Authority) cipher(purpose string) cipher.AEAD {
	block, _ := aes.NewCipher(a.Derive("seal v1 " + purpose)) // Only another size of key would fail.
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// Seal encrypts a value, which must marshal as JSON, into text that fits a URL or a cookie.
func (a *Authority) Seal(purpose string, value any) string {
	plain, _ := json.Marshal(value)
	return base64.RawURLEncoding.EncodeToString(a.cipher(purpose).Seal(nil, nil, plain, nil))
}

// Unseal reports whether Seal made the text, for the same purpose.
func (a *Authority) Unseal(purpose, text string, into any) bool {
	sealed, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return false
	}
	plain, err := a.cipher(purpose).Open(nil, nil, sealed, nil)
	return err == nil && json.Unmarshal(plain, into) == nil
}
