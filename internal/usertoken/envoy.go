package usertoken

import (
	"crypto/x509"
	"strconv"
)

// An Envoy's certificates are revoked as a user's tokens are: each has the
// generation in which it was issued, as the serial number in its subject.

// EnvoyUser is the name under which an Envoy's generation is kept.
func EnvoyUser(name string) string { return "envoy:" + name }

// OfEnvoy returns what Revoked needs to know of a certificate that has been verified.
func OfEnvoy(certificate *x509.Certificate) *Claims {
	generation, _ := strconv.ParseInt(certificate.Subject.SerialNumber, 10, 64) // Zero is the first to be revoked.
	return &Claims{User: EnvoyUser(certificate.Subject.CommonName), Generation: generation}
}
