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

// errWithdrawn means that the provider no longer stands behind a login.
var errWithdrawn = errors.New("the identity provider has ended it")

// A provider is the client of an OpenID Connect provider.
type provider struct {
	Settings
	redirectURL string
	pattern     *regexp.Regexp
	client      *http.Client
	// found is set at first use, so that Warren starts while the provider is away.
	found atomic.Pointer[discovery]
}

type discovery struct {
	*oidc.Provider
	oauth    oauth2.Config
	verifier *oidc.IDTokenVerifier
}

func newProvider(s Settings, redirectURL string) (*provider, error) {
	roots, errRoots := s.roots()
	pattern, errPattern := regexp.Compile(s.GroupPattern)
	return &provider{Settings: s, redirectURL: redirectURL, pattern: pattern, client: &http.Client{
		Timeout:   providerTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute, TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}},
	}}, errors.Join(errRoots, errPattern)
}

func (p *provider) discover(ctx context.Context) (*discovery, error) {
	if d := p.found.Load(); d != nil {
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
		_ = found.Claims(&offered) // Without the list, the standard ones have to do.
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
	p.found.Store(d)
	return d, nil
}

func (p *provider) authURL(ctx context.Context, state string, f flow) (string, error) {
	d, err := p.discover(ctx)
	if err != nil {
		return "", err
	}
	return d.oauth.AuthCodeURL(state, oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier), oauth2.AccessTypeOffline), nil
}

// A person is what the provider says of someone.
type person struct {
	subject      accounts.Subject
	claims       map[string]any
	refreshToken string
	// partial says that there was no ID token, so a claim's absence means nothing.
	partial bool
}

func (p *provider) exchange(ctx context.Context, code string, f flow) (person, error) {
	d, err := p.discover(ctx)
	if err != nil {
		return person{}, err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	token, err := d.oauth.Exchange(ctx, code, oauth2.VerifierOption(f.Verifier))
	if err != nil {
		return person{}, withoutSecrets(err)
	}
	who, err := p.describe(ctx, d, token)
	if err == nil && (who.partial || who.claims["nonce"] != f.Nonce) {
		err = errors.New("its ID token is missing, or is not for this sign-in")
	}
	return who, err
}

// renew fails with errWithdrawn, or with an error that may pass. Even then the person
// has the refresh token to use next.
func (p *provider) renew(ctx context.Context, refreshToken string) (person, error) {
	unchanged := person{refreshToken: refreshToken}
	d, err := p.discover(ctx)
	if err != nil {
		return unchanged, err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	token, err := d.oauth.TokenSource(ctx, &oauth2.Token{RefreshToken: refreshToken}).Token()
	// The standard has invalid_grant for this, but not every provider keeps to it.
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && slices.Contains([]string{"invalid_grant", "invalid_request", "access_denied"}, refused.ErrorCode) {
		return unchanged, errWithdrawn
	} else if err != nil {
		return unchanged, withoutSecrets(err)
	}
	return p.describe(ctx, d, token)
}

// describe takes claims from the ID token, and those that it lacks from the user info.
func (p *provider) describe(ctx context.Context, d *discovery, token *oauth2.Token) (person, error) {
	raw, _ := token.Extra("id_token").(string)
	who := person{subject: accounts.Subject{Issuer: p.Issuer}, claims: map[string]any{}, refreshToken: token.RefreshToken, partial: raw == ""}
	if !who.partial {
		id, err := d.verifier.Verify(ctx, raw)
		if err == nil {
			who.subject.ID, err = id.Subject, id.Claims(&who.claims)
		}
		if err != nil || who.subject.ID == "" {
			return who, errors.Join(errors.New("its ID token is not valid"), err)
		}
	}
	usesEmail := p.namedByUnverifiedEmail(who) || len(p.AllowedDomains) > 0
	complete := who.claim(p.OwnerClaim) != nil && who.claim(p.GroupsClaim) != nil && (!usesEmail || who.claims["email"] != nil && p.vouchesForEmail(who))
	if complete || d.UserInfoEndpoint() == "" {
		return who, nil
	}
	var more map[string]any
	info, err := d.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err != nil || info.Claims(&more) != nil || !who.partial && info.Subject != who.subject.ID {
		return who, errors.New("its user info cannot be read, or is of someone else") // The error would quote the answer.
	}
	// Each source's word is for its own address.
	for _, name := range verificationClaims {
		if email := who.claims["email"]; email == nil {
			delete(who.claims, name)
		} else if !strings.EqualFold(fmt.Sprint(email), fmt.Sprint(more["email"])) {
			delete(more, name)
		}
	}
	for name, value := range more {
		if who.claims[name] == nil {
			who.claims[name] = value
		}
	}
	return who, nil
}

// withoutSecrets drops the provider's own words, which may repeat the code or the client's secret.
func withoutSecrets(err error) error {
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return fmt.Errorf("its token endpoint answered %d %.64q", refused.Response.StatusCode, refused.ErrorCode)
	}
	return err
}
