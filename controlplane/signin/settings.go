package signin

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"time"

	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/weblogin"
)

// The defaults of Settings.
const (
	DefaultLifetime    = 7 * 24 * time.Hour
	DefaultRefresh     = 15 * time.Minute
	DefaultOwnerClaim  = "email"
	DefaultGroupsClaim = "groups"
)

// Settings say who may sign in. With the zero value, a user token does.
type Settings struct {
	// Lifetime is the longest that a login lasts.
	Lifetime time.Duration

	// Issuer is the OpenID Connect provider's URL. All the rest needs it.
	Issuer                 string
	ClientID, ClientSecret string
	// CAFile has certificates to trust beside the system's.
	CAFile string
	// Scopes are by default those of the usual ones that the provider offers.
	Scopes                  []string
	OwnerClaim, GroupsClaim string
	// GroupPattern, if set, picks the groups that a login carries.
	GroupPattern string
	// Without AllowedGroups, everyone whom the provider vouches for may sign in.
	AllowedGroups, AdminGroups, AdminUsers []string
	// Refresh is how often the provider is asked whether a login still stands.
	Refresh time.Duration
}

func (s Settings) withDefaults() Settings {
	s.Lifetime, s.Refresh = cmp.Or(s.Lifetime, DefaultLifetime), cmp.Or(s.Refresh, DefaultRefresh)
	s.OwnerClaim, s.GroupsClaim = cmp.Or(s.OwnerClaim, DefaultOwnerClaim), cmp.Or(s.GroupsClaim, DefaultGroupsClaim)
	return s
}

// Check validates the settings, in terms of the flags that set them.
func (s Settings) Check(public *url.URL) error {
	s = s.withDefaults()
	issuer, err := url.Parse(s.Issuer)
	switch {
	case s.Lifetime < time.Second:
		return fmt.Errorf("--login-lifetime %v must be at least 1s", s.Lifetime)
	case s.Issuer == "" && (s.ClientID != "" || s.ClientSecret != "" || len(s.AllowedGroups)+len(s.AdminGroups)+len(s.AdminUsers) > 0):
		return errors.New("the other --oidc flags need --oidc-issuer")
	case s.Issuer == "":
		return nil
	case err != nil || issuer.Host == "" || !isWeb(issuer) || !weblogin.Safe(issuer.Scheme, issuer.Host):
		return fmt.Errorf("--oidc-issuer %q must be an https URL such as https://login.example.com", s.Issuer)
	case s.ClientID == "":
		return errors.New("--oidc-issuer needs --oidc-client-id")
	case !weblogin.Safe(public.Scheme, public.Host):
		return fmt.Errorf("signing in needs HTTPS, except on localhost, but the public URL is %s; set --public-url", public)
	case s.Refresh < time.Second:
		return fmt.Errorf("--oidc-refresh %v must be at least 1s", s.Refresh)
	}
	if _, err := regexp.Compile(s.GroupPattern); err != nil {
		return fmt.Errorf("--oidc-group-pattern: %w", err)
	}
	_, err = s.roots()
	return err
}

func isWeb(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }

func (s Settings) roots() (*x509.CertPool, error) { return pki.Roots("--oidc-ca-file", s.CAFile) }
