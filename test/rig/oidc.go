package rig

import (
	"cmp"
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"
)

// A Provider is an OpenID Connect server on loopback. It asks for no password: whoever
// comes is the person last given to SignInAs.
type Provider struct {
	// Flags make a control plane use it, with users named by preferred_username. Everyone may sign in.
	Flags        []string
	ClientSecret string

	server *mockoidc.MockOIDC

	mu      sync.Mutex
	people  map[string]*account // by subject
	current string              // the subject who signs in
	// failure, if set, is the token endpoint's error code.
	failure   string
	refreshes int
	// newest has each subject's last refresh token. As with Dex, no other is honoured.
	newest map[string]string
}

// A Person is an account of a Provider.
type Person struct {
	// Subject defaults to the name.
	Name, Subject string
	FullName      string
	Groups        []string
	// Domain is that of the address, by default example.com.
	Domain     string
	Unverified bool
}

// StartProvider starts a Provider, which the caller closes.
func StartProvider() (*Provider, error) {
	server, err := mockoidc.NewServer(nil)
	if err != nil {
		return nil, err
	}
	p := &Provider{server: server, ClientSecret: server.ClientSecret, people: map[string]*account{}, newest: map[string]string{}}
	server.CodeChallengeMethodsSupported = []string{"S256"}
	if err := server.AddMiddleware(p.intercept); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	err = server.Start(listener, nil)
	p.Flags = slices.Clip([]string{
		"--oidc-issuer", server.Issuer(), "--oidc-client-id=" + server.ClientID, "--oidc-client-secret=" + server.ClientSecret,
		"--oidc-owner-claim", "preferred_username", "--oidc-allow-everyone",
	})
	return p, err
}

// intercept serves one request at a time, as the server's state has no lock.
func (p *Provider) intercept(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		switch r.URL.Path {
		case mockoidc.AuthorizationEndpoint:
			if r.FormValue("code_challenge") == "" || p.current == "" {
				http.Error(w, "This provider needs PKCE, and a call of SignInAs.", http.StatusBadRequest)
				return
			}
			p.server.QueueUser(p.people[p.current])
		case mockoidc.TokenEndpoint:
			p.serveToken(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (p *Provider) serveToken(w http.ResponseWriter, r *http.Request, next http.Handler) {
	failure, refreshing := p.failure, r.FormValue("grant_type") == "refresh_token"
	if refreshing && r.FormValue("client_secret") != "" {
		p.refreshes++
	}
	if refreshing && !slices.Contains(slices.Collect(maps.Values(p.newest)), r.FormValue("refresh_token")) {
		failure = "invalid_request"
	}
	w.Header().Set("Content-Type", "application/json")
	if failure != "" {
		w.WriteHeader(http.StatusBadRequest)
		_ = json.NewEncoder(w).Encode(map[string]string{"error": failure}) // The client would notice.
		return
	}
	answer := httptest.NewRecorder()
	next.ServeHTTP(answer, r)
	var issued struct {
		Token string `json:"refresh_token"`
	}
	var claims jwt.RegisteredClaims
	_ = json.Unmarshal(answer.Body.Bytes(), &issued) // An error has no token.
	if _, _, err := jwt.NewParser().ParseUnverified(issued.Token, &claims); err == nil {
		p.newest[claims.Subject] = issued.Token
	}
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// SignInAs says who signs in from now on. It also changes what refreshes say of that subject.
func (p *Provider) SignInAs(person Person) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current = cmp.Or(person.Subject, person.Name)
	if p.people[p.current] == nil {
		p.people[p.current] = new(account)
	}
	*p.people[p.current] = account{fullName: person.FullName, MockUser: mockoidc.MockUser{
		Subject: p.current, PreferredUsername: person.Name, Groups: person.Groups,
		Email: person.Name + "@" + cmp.Or(person.Domain, "example.com"), EmailVerified: !person.Unverified,
	}}
}

// An account adds the claim "name" to those that the library knows.
type account struct {
	mockoidc.MockUser
	fullName string
}

// Claims implements mockoidc.User.
func (a *account) Claims(scope []string, base *mockoidc.IDTokenClaims) (jwt.Claims, error) {
	known, err := a.MockUser.Claims(scope, base)
	if err != nil || a.fullName == "" || !slices.Contains(scope, "profile") {
		return known, err
	}
	claims := jwt.MapClaims{"name": a.fullName}
	data, err := json.Marshal(known)
	return claims, cmp.Or(err, json.Unmarshal(data, &claims))
}

// Fail has the token endpoint answer with an OAuth error code, or with "" work again.
func (p *Provider) Fail(code string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure = code
}

// Refreshes counts the requests to refresh a token.
func (p *Provider) Refreshes() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.refreshes
}

// Close stops the server.
func (p *Provider) Close() { _ = p.server.Server.Close() }
