package released

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

const (
	clientID = "warren"
	// Every account of the issuer claims this name. The first to do so was doraSubject.
	doraName    = "dora@example.com"
	doraSubject = "account-1"
)

var (
	issuerURL = "http://" + rig.Loopback(issuerPort)
	issuerKey = sync.OnceValue(func() *rsa.PrivateKey { return must.Value(rsa.GenerateKey(rand.Reader, 2048)) })
)

// An issuer is an OpenID Connect provider. Unlike the rig's, it has a fixed URL
// and no sessions, so it honours a refresh token from the day of the fixtures.
type issuer struct {
	// doraRefreshed is set once Warren has presented doraSubject's refresh token.
	doraRefreshed atomic.Bool
}

func startIssuer(t *testing.T) *issuer {
	i, mux := new(issuer), http.NewServeMux()
	mux.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, map[string]string{
			"issuer": issuerURL, "authorization_endpoint": issuerURL + "/authorize", "token_endpoint": issuerURL + "/token", "jwks_uri": issuerURL + "/keys",
		})
	})
	mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		modulus := base64.RawURLEncoding.EncodeToString(issuerKey().N.Bytes())
		writeJSON(w, map[string]any{"keys": []any{map[string]string{"kty": "RSA", "alg": "RS256", "e": "AQAB", "n": modulus}}})
	})
	mux.HandleFunc("/authorize", func(w http.ResponseWriter, r *http.Request) {
		query := url.Values{"state": {r.FormValue("state")}, "code": {r.Header.Get("Subject") + " " + r.FormValue("nonce")}}
		http.Redirect(w, r, publicURL+"/auth/callback?"+query.Encode(), http.StatusFound)
	})
	mux.HandleFunc("/token", i.serveToken)
	serve(t, issuerPort, mux)
	return i
}

func (i *issuer) serveToken(w http.ResponseWriter, r *http.Request) {
	subject, nonce, _ := strings.Cut(r.FormValue("code"), " ")
	if r.FormValue("grant_type") == "refresh_token" {
		subject = strings.TrimPrefix(r.FormValue("refresh_token"), "refresh-")
		if subject == doraSubject {
			i.doraRefreshed.Store(true)
		}
	}
	idToken := must.Value(jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
		"iss": issuerURL, "aud": clientID, "sub": subject, "nonce": nonce, "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix(),
		"email": doraName, "email_verified": true, "groups": []string{"staff"},
	}).SignedString(issuerKey()))
	writeJSON(w, map[string]string{"token_type": "Bearer", "access_token": "unused", "refresh_token": "refresh-" + subject, "id_token": idToken})
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // The client would notice.
}

// signIn goes through a browser's sign-in as an account of the issuer. It returns
// the last page, and the Cookie header that the browser then sends to the console.
func (s *site) signIn(subject string) (page response, cookie string) {
	browser := *s.client
	browser.Jar = must.Get(cookiejar.New(nil))(s)
	page = send(&browser, http.MethodGet, publicURL+"/auth/login", "", "Subject", subject, "Accept", "text/html", "Upgrade-Insecure-Requests", "1")
	var pairs []string
	for _, c := range browser.Jar.Cookies(must.Get(url.Parse(publicURL))(s)) {
		pairs = append(pairs, c.String())
	}
	return page, strings.Join(pairs, "; ")
}
