package signin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/warren-rde/warren/controlplane/auth/accounts"
)

const providerTimeout = 10 * time.Second

// errWithdrawn means that the identity provider has refused to refresh a login.
var errWithdrawn = errors.New("the identity provider has ended it")

// A provider is the client of an OpenID Connect provider.
type provider struct {
	Settings
	redirectURL  string
	groupPattern *regexp.Regexp
	client       *http.Client
	// discovered is set at first use, so that Warren can start while the provider is down.
	discovered atomic.Pointer[discovery]
}

type discovery struct {
	*oidc.Provider
	oauth    oauth2.Config
	verifier *oidc.IDTokenVerifier
}

func newProvider(s Settings, redirectURL string) (*provider, error) {
	roots, errRoots := s.roots()
	groupPattern, errPattern := regexp.Compile(s.GroupPattern)
	return &provider{Settings: s, redirectURL: redirectURL, groupPattern: groupPattern, client: &http.Client{
		Timeout:   providerTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute, TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}},
	}}, errors.Join(errRoots, errPattern)
}

func (p *provider) discover(ctx context.Context) (*discovery, error) {
	if d := p.discovered.Load(); d != nil {
		return d, nil
	}
	found, err := oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.Issuer)
	if err != nil {
		return nil, fmt.Errorf("reading its configuration: %w", err)
	}
	scopes := append([]string{oidc.ScopeOpenID}, slices.DeleteFunc(slices.Clone(p.Scopes), func(s string) bool { return s == oidc.ScopeOpenID })...)
	if len(p.Scopes) == 0 {
		var offered struct {
			Scopes []string `json:"scopes_supported"`
		}
		_ = found.Claims(&offered) // If the list is missing, only the standard scopes are requested.
		scopes = append(scopes, "profile", "email")
		for _, scope := range []string{"groups", oidc.ScopeOfflineAccess} {
			if slices.Contains(offered.Scopes, scope) {
				scopes = append(scopes, scope)
			}
		}
	}
	d := &discovery{Provider: found, verifier: found.Verifier(&oidc.Config{ClientID: p.ClientID}), oauth: oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.ClientSecret, Endpoint: found.Endpoint(), RedirectURL: p.redirectURL, Scopes: scopes,
	}}
	p.discovered.Store(d)
	return d, nil
}

func (p *provider) authURL(ctx context.Context, state string, f flow) (string, error) {
	d, err := p.discover(ctx)
	if err != nil {
		return "", err
	}
	return d.oauth.AuthCodeURL(state, oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier), oauth2.AccessTypeOffline), nil
}

// A profile is what the identity provider says about a person.
type profile struct {
	subject      accounts.Subject
	claims       map[string]any
	refreshToken string
	// partial means that there was no ID token, so a missing claim proves nothing.
	partial bool
}

func (p *provider) exchange(ctx context.Context, code string, f flow) (profile, error) {
	d, err := p.discover(ctx)
	if err != nil {
		return profile{}, err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	token, err := d.oauth.Exchange(ctx, code, oauth2.VerifierOption(f.Verifier))
	if err != nil {
		return profile{}, redactTokenError(err)
	}
	person, err := p.readProfile(ctx, d, token)
	if err == nil && (person.partial || person.claims["nonce"] != f.Nonce) {
		err = errors.New("its ID token is missing, or is not for this sign-in")
	}
	return person, err
}

// renew uses a refresh token. It fails with errWithdrawn, or with an error that may be temporary.
// Even after an error, the profile holds the refresh token to use next.
func (p *provider) renew(ctx context.Context, refreshToken string) (profile, error) {
	unchanged := profile{refreshToken: refreshToken}
	d, err := p.discover(ctx)
	if err != nil {
		return unchanged, err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	token, err := d.oauth.TokenSource(ctx, &oauth2.Token{RefreshToken: refreshToken}).Token()
	// OAuth specifies invalid_grant for a revoked token, but some providers send other codes.
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && slices.Contains([]string{"invalid_grant", "invalid_request", "access_denied"}, refused.ErrorCode) {
		return unchanged, errWithdrawn
	} else if err != nil {
		return unchanged, redactTokenError(err)
	}
	return p.readProfile(ctx, d, token)
}

// readProfile takes claims from the ID token, and any missing claims from the UserInfo endpoint.
func (p *provider) readProfile(ctx context.Context, d *discovery, token *oauth2.Token) (profile, error) {
	raw, _ := token.Extra("id_token").(string)
	person := profile{subject: accounts.Subject{Issuer: p.Issuer}, claims: map[string]any{}, refreshToken: token.RefreshToken, partial: raw == ""}
	if !person.partial {
		id, err := d.verifier.Verify(ctx, raw)
		if err == nil {
			person.subject.ID, err = id.Subject, id.Claims(&person.claims)
		}
		if err != nil || person.subject.ID == "" {
			return person, errors.Join(errors.New("its ID token is not valid"), err)
		}
	}
	usesEmail := p.namedByUnverifiedEmail(person) || len(p.AllowedDomains) > 0
	complete := person.claim(p.OwnerClaim) != nil && person.claim(p.GroupsClaim) != nil && (!usesEmail || person.claims["email"] != nil && p.emailVerified(person))
	if complete || d.UserInfoEndpoint() == "" {
		return person, nil
	}
	var more map[string]any
	info, err := d.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err != nil || info.Claims(&more) != nil || !person.partial && info.Subject != person.subject.ID {
		return person, errors.New("its user info cannot be read, or is of someone else") // The error would quote the answer.
	}
	// A verification claim counts only for the e-mail address that came from the same source.
	for _, name := range verificationClaims {
		if email := person.claims["email"]; email == nil {
			delete(person.claims, name)
		} else if !strings.EqualFold(fmt.Sprint(email), fmt.Sprint(more["email"])) {
			delete(more, name)
		}
	}
	for name, value := range more {
		if person.claims[name] == nil {
			person.claims[name] = value
		}
	}
	return person, nil
}

// redactTokenError drops the provider's error text, which may repeat the code or the client secret.
func redactTokenError(err error) error {
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return fmt.Errorf("its token endpoint answered %d %.64q", refused.Response.StatusCode, refused.ErrorCode)
	}
	return err
}
