// Package usertoken signs and checks user tokens, which are JSON Web Tokens
// under Ed25519. The control plane and the gateways share it, so that both
// accept exactly the same tokens.
package usertoken

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/warren-rde/warren/internal/gatewaypb"
)

const (
	audience = "warren"
	// A workload token has its own audience, so that it is never accepted as a general token.
	workloadAudience = "warren-workload"
	// maxLength is the most that a browser keeps in a cookie.
	maxLength = 4096
	// maxCached bounds the tokens whose signature a Verifier remembers.
	maxCached = 16384
)

// Verify refuses a token with one of these errors.
var (
	ErrInvalid = errors.New("the token is not a user token of this installation")
	ErrExpired = errors.New("the token has expired")
	ErrRevoked = errors.New("the token has been revoked")
)

// Claims is the content of a token. The fields without a JSON name are carried in the registered
// claims jti, sub and exp.
type Claims struct {
	ID      string    `json:"-"`
	User    string    `json:"-"`
	Expires time.Time `json:"-"`
	Admin   bool      `json:"admin,omitempty"`
	// Generation lets one write revoke all of a user's tokens without comparing clocks: a token is
	// revoked once the user's generation is higher.
	Generation int64 `json:"gen,omitempty"`
	// Groups come from the identity provider.
	Groups []string `json:"groups,omitempty"`
	// Parents are the IDs of the tokens that were exchanged for this token. Revoking any of them
	// revokes this token too.
	Parents []string `json:"parents,omitempty"`

	// Workload is the UID of the only workload that this token opens, or empty in a general token.
	// A workload token is valid only together with a secret whose hash is in Bindings.
	Workload string   `json:"workload,omitempty"`
	Bindings []string `json:"bindings,omitempty"`
}

// Everyone is the user name whose generation applies to all users.
const Everyone = ""

// GroupPrefix marks a group in a list of users.
const GroupPrefix = "group:"

// Among reports whether a list of users and groups includes the token's user.
func (c *Claims) Among(list []string) bool {
	return slices.ContainsFunc(list, func(entry string) bool {
		if group, ok := strings.CutPrefix(entry, GroupPrefix); ok {
			return slices.Contains(c.Groups, group)
		}
		return entry == c.User
	})
}

// A payload is the JSON form of Claims.
type payload struct {
	jwt.RegisteredClaims
	Claims
}

func audienceOf(workload string) string {
	if workload != "" {
		return workloadAudience
	}
	return audience
}

// KeyID names a public key in gatewaypb.UserTokens.
func KeyID(key ed25519.PublicKey) string {
	sum := sha256.Sum256(key)
	return hex.EncodeToString(sum[:4])
}

// Sign makes a token.
func Sign(key ed25519.PrivateKey, c Claims) (string, error) {
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, payload{
		RegisteredClaims: jwt.RegisteredClaims{
			ID:        c.ID,
			Subject:   c.User,
			Audience:  jwt.ClaimStrings{audienceOf(c.Workload)},
			ExpiresAt: jwt.NewNumericDate(c.Expires),
		},
		Claims: c,
	})
	token.Header["kid"] = KeyID(key.Public().(ed25519.PublicKey))
	return token.SignedString(key)
}

// A Verifier checks tokens against one state of keys and revocations.
type Verifier struct {
	keys        map[string][]byte
	revoked     map[string]bool
	generations map[string]int64

	// Checking a signature costs about as much as proxying a request, so it is
	// done once for each token.
	mu       sync.RWMutex
	verified map[string]*Claims
}

// NewVerifier returns a Verifier. With a nil state it refuses every token.
func NewVerifier(state *gatewaypb.UserTokens) *Verifier {
	v := &Verifier{
		keys:        state.GetKeys(),
		revoked:     map[string]bool{},
		generations: state.GetGenerations(),
		verified:    map[string]*Claims{},
	}
	for _, id := range state.GetRevokedIds() {
		v.revoked[id] = true
	}
	return v
}

// Verify returns a valid token's claims, which the caller must not change.
// With ErrExpired and ErrRevoked the claims are returned too.
func (v *Verifier) Verify(token string) (*Claims, error) { return v.VerifyFor(token, "") }

// VerifyFor is like Verify, for a workload token. The caller must check its Bindings.
func (v *Verifier) VerifyFor(token, workload string) (*Claims, error) {
	claims := v.parse(token)
	switch {
	case claims == nil || claims.Workload != workload:
		return nil, ErrInvalid
	case !time.Now().Before(claims.Expires):
		return claims, ErrExpired
	case v.Revoked(claims):
		return claims, ErrRevoked
	}
	return claims, nil
}

// Revoked reports whether the token with these claims has been revoked.
func (v *Verifier) Revoked(c *Claims) bool {
	return v.revoked[c.ID] || c.Generation < max(v.generations[c.User], v.generations[Everyone]) ||
		slices.ContainsFunc(c.Parents, func(id string) bool { return v.revoked[id] })
}

// parse returns the claims of a token that one of the keys signed, or nil.
func (v *Verifier) parse(token string) *Claims {
	if len(token) > maxLength {
		return nil
	}
	v.mu.RLock()
	claims := v.verified[token]
	v.mu.RUnlock()
	if claims != nil {
		return claims
	}

	var p payload
	_, err := jwt.ParseWithClaims(token, &p, v.key,
		jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}), jwt.WithoutClaimsValidation())
	if err != nil || p.ExpiresAt == nil || p.Subject == "" || len(p.Audience) != 1 || p.Audience[0] != audienceOf(p.Workload) {
		return nil
	}
	claims = new(p.Claims)
	claims.ID, claims.User, claims.Expires = p.RegisteredClaims.ID, p.Subject, p.ExpiresAt.Time

	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.verified) >= maxCached {
		clear(v.verified)
	}
	v.verified[strings.Clone(token)] = claims // The clone does not keep a long header in memory.
	return claims
}

func (v *Verifier) key(token *jwt.Token) (any, error) {
	id, _ := token.Header["kid"].(string)
	return ed25519.PublicKey(v.keys[id]), nil
}
