package signin

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/weblogin"
)

// These are the defaults of Settings.
const (
	DefaultLifetime    = 7 * 24 * time.Hour
	DefaultRefresh     = 15 * time.Minute
	DefaultOwnerClaim  = "email"
	DefaultGroupsClaim = "groups"
)

// Settings say who may sign in. With the zero value, people sign in only with user tokens.
type Settings struct {
	// Lifetime is the longest that a login lasts.
	Lifetime time.Duration

	// Issuer is the OpenID Connect provider's URL. The fields below apply only if it is set.
	Issuer                 string
	ClientID, ClientSecret string
	// CAFile has certificates to trust beside the system's.
	CAFile string
	// Scopes defaults to profile and email, plus groups and offline_access if the provider offers
	// them.
	Scopes                  []string
	OwnerClaim, GroupsClaim string
	// GroupPattern, if set, picks the groups that a login carries.
	GroupPattern string
	// A user must be in one of AllowedGroups and in one of AllowedDomains, unless that list is
	// empty. If both are empty, AllowEveryone must be set. Administrators are always allowed.
	AllowedGroups, AllowedDomains []string
	AllowEveryone                 bool
	AdminGroups, AdminUsers       []string
	// TrustEmail accepts an e-mail address that the provider has not verified.
	TrustEmail bool
	// Refresh is how often logins are confirmed with the provider.
	Refresh time.Duration
}

func (s Settings) withDefaults() Settings {
	s.Lifetime, s.Refresh = cmp.Or(s.Lifetime, DefaultLifetime), cmp.Or(s.Refresh, DefaultRefresh)
	s.OwnerClaim, s.GroupsClaim = cmp.Or(s.OwnerClaim, DefaultOwnerClaim), cmp.Or(s.GroupsClaim, DefaultGroupsClaim)
	return s
}

// Check validates the settings, with errors that name the flags.
func (s Settings) Check(public *url.URL) error {
	s = s.withDefaults()
	issuer, err := url.Parse(s.Issuer)
	restricted := len(s.AllowedGroups)+len(s.AllowedDomains) > 0
	switch {
	case s.Lifetime < time.Second:
		return fmt.Errorf("--login-lifetime %v must be at least 1s", s.Lifetime)
	case s.Issuer == "" && (s.ClientID != "" || s.ClientSecret != "" || restricted || s.AllowEveryone || s.TrustEmail || len(s.AdminGroups)+len(s.AdminUsers) > 0):
		return errors.New("the other --oidc flags need --oidc-issuer")
	case s.Issuer == "":
		return nil
	case err != nil || issuer.Host == "" || !isHTTP(issuer) || !weblogin.IsSecureOrigin(issuer.Scheme, issuer.Host):
		return fmt.Errorf("--oidc-issuer %q must be an https URL such as https://login.example.com", s.Issuer)
	case s.ClientID == "":
		return errors.New("--oidc-issuer needs --oidc-client-id")
	case !weblogin.IsSecureOrigin(public.Scheme, public.Host):
		return fmt.Errorf("signing in needs HTTPS, except on localhost, but the public URL is %s; set --public-url", public)
	case s.Refresh < time.Second:
		return fmt.Errorf("--oidc-refresh %v must be at least 1s", s.Refresh)
	case !restricted && !s.AllowEveryone:
		return errors.New("--oidc-issuer needs a rule for who may sign in: --oidc-allowed-groups, --oidc-allowed-domains, " +
			"or --oidc-allow-everyone if every account of the provider is to be a user")
	case restricted && s.AllowEveryone:
		return errors.New("give either --oidc-allow-everyone, or --oidc-allowed-groups and --oidc-allowed-domains")
	}
	for _, domain := range s.AllowedDomains {
		if len(validation.IsDNS1123Subdomain(normalizeDomain(domain))) > 0 {
			return fmt.Errorf("--oidc-allowed-domains: %q is not a domain such as example.com; name each subdomain by itself", domain)
		}
	}
	if _, err := regexp.Compile(s.GroupPattern); err != nil {
		return fmt.Errorf("--oidc-group-pattern: %w", err)
	}
	_, err = s.roots()
	return err
}

func normalizeDomain(domain string) string {
	return strings.ToLower(strings.TrimPrefix(strings.TrimSpace(domain), "@"))
}

func isHTTP(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }

func (s Settings) roots() (*x509.CertPool, error) { return pki.Roots("--oidc-ca-file", s.CAFile) }
