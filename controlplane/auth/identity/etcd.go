package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
)

// NewEtcdCertificate returns, in PEM, a certificate with which etcd's members and
// clients know each other, its key and its CA. The CA signs nothing else: etcd
// would let in a gateway's certificate if it were the installation's.
func NewEtcdCertificate(hosts []string) (ca, certificate, key []byte, err error) {
	caKey, errCA := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	leafKey, errLeaf := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(errCA, errLeaf); err != nil {
		return nil, nil, nil, err
	}
	issuer := caTemplate("Warren etcd CA")
	leaf := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "warren"},
		NotBefore:   issuer.NotBefore,
		NotAfter:    issuer.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
	addHosts(leaf, hosts)

	ca, errCA = x509.CreateCertificate(rand.Reader, issuer, issuer, caKey.Public(), caKey)
	certificate, errLeaf = x509.CreateCertificate(rand.Reader, leaf, issuer, leafKey.Public(), caKey)
	key, err = x509.MarshalPKCS8PrivateKey(leafKey)
	encode := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	return encode("CERTIFICATE", ca), encode("CERTIFICATE", certificate), encode("PRIVATE KEY", key), errors.Join(errCA, errLeaf, err)
}
