package acmecert

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/mail"
	"net/netip"
	"net/url"
	"strings"

	"github.com/caddyserver/certmagic"

	"github.com/warren-rde/warren/internal/pki"
)

// DefaultDirectory is the production directory of Let's Encrypt.
const DefaultDirectory = certmagic.LetsEncryptProductionCA

// Settings say which CA to ask, and where its challenges are answered.
type Settings struct {
	// Email is the account's contact.
	Email string
	// Directory is the URL of the CA's directory. CAFile optionally holds the roots to trust for
	// that URL.
	Directory, CAFile string

	// Dir keeps the account and the certificates. No other process may use it.
	Dir string
	// Bind is the address of the gateway on this machine. Listening reports whether the gateway's
	// HTTPS port is open.
	Bind      netip.Addr
	Listening func() bool
}

// A Site is where the gateway is reached.
type Site struct {
	Domain    string
	PublicURL *url.URL
	HTTPSPort uint16
}

// Check refuses settings that can never get a certificate, with errors that name the flags. It
// reads only Email, Directory and CAFile.
func (s Settings) Check(site Site) error {
	if address, err := mail.ParseAddress(s.Email); err != nil || address.Address != s.Email {
		return fmt.Errorf("--acme-email %q is not an address such as ops@example.com", s.Email)
	}
	directory, err := url.Parse(s.Directory)
	if err != nil || directory.Scheme != "https" || directory.Hostname() == "" {
		return fmt.Errorf("--acme-directory %q must be an https URL, such as %s", s.Directory, certmagic.LetsEncryptStagingCA)
	}
	// Another CA may be a private one, with rules of its own.
	public := strings.HasSuffix(strings.ToLower(directory.Hostname()), ".letsencrypt.org")
	switch host := site.PublicURL.Hostname(); {
	case !certifiable(site.Domain, public):
		return fmt.Errorf("--acme-email needs a --domain that the CA can look up, such as dev.example.com, and %q is none", site.Domain)
	case site.HTTPSPort == 0:
		return errors.New("--acme-email needs an HTTPS port, but --https-port is 0")
	case site.PublicURL.Scheme != "https":
		return fmt.Errorf("with --acme-email, --public-url must be https, and %s is not", site.PublicURL)
	case !certifiable(host, public):
		return fmt.Errorf("with --acme-email, --public-url needs a host name that the CA can look up, and %q is none", host)
	case public && !site.onChallengePort():
		return fmt.Errorf("the CA checks each host on port 443, but --https-port is %d; leave that out, or if 443 is forwarded to it, give --public-url https://%s",
			site.HTTPSPort, host)
	}
	_, err = s.roots()
	return err
}

func certifiable(host string, public bool) bool {
	local := !strings.Contains(host, ".") || strings.HasSuffix(host, ".localhost") || certmagic.SubjectIsIP(host)
	return !local && (!public || certmagic.SubjectQualifiesForPublicCert(host))
}

// onChallengePort reports whether port 443 leads to the gateway, as far as the flags say.
func (s Site) onChallengePort() bool {
	return s.HTTPSPort == certmagic.TLSALPNChallengePort || s.PublicURL.Port() == "" || s.PublicURL.Port() == "443"
}

func (s Settings) roots() (*x509.CertPool, error) { return pki.Roots("--acme-ca-file", s.CAFile) }
