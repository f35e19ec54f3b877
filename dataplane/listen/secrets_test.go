package listen

import (
	"crypto/tls"
	"crypto/x509"
	"testing"

	"github.com/warren-rde/warren/internal/proxyconfig"
)

func TestExtraCertificateServesOnlyItsOwnNames(t *testing.T) {
	secretFor := func(names ...string) *proxyconfig.Secret {
		return &proxyconfig.Secret{Certificate: &tls.Certificate{Leaf: &x509.Certificate{DNSNames: names}}}
	}
	public, internal := secretFor("*.example.com"), secretFor("warren.ns.svc", "warren.example.com")
	var secrets Secrets
	secrets.Apply(map[string]*proxyconfig.Secret{"public": public, "internal": internal})
	config := secrets.tlsConfig(&proxyconfig.Listener{Certificate: "public", ExtraCertificate: "internal"})
	for name, want := range map[string]*proxyconfig.Secret{"warren.ns.svc": internal, "warren.example.com": public, "other.test": public, "": public} {
		if got, err := config.GetCertificate(&tls.ClientHelloInfo{ServerName: name}); err != nil || got != want.Certificate {
			t.Errorf("%q got the wrong certificate (%v)", name, err)
		}
	}
}
