package usertoken

import (
	"crypto/x509"
	"strconv"
)

// An Envoy's certificates are revoked by generation, like a user's tokens. Each certificate records
// its generation as the serial number in its subject.

// EnvoyUser returns the user name under which an Envoy's generation is stored.
func EnvoyUser(name string) string { return "envoy:" + name }

// OfEnvoy returns the claims of a verified Envoy certificate, for Verifier.Revoked.
func OfEnvoy(certificate *x509.Certificate) *Claims {
	generation, _ := strconv.ParseInt(certificate.Subject.SerialNumber, 10, 64) // A bad number gives zero, the oldest generation.
	return &Claims{User: EnvoyUser(certificate.Subject.CommonName), Generation: generation}
}
