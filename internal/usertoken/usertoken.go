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
	// A token for one workload has an audience of its own, so that it passes for no other.
	workloadAudience = "warren-workload"
	// maxLength is the most that a browser keeps in a cookie.
	maxLength = 4096
	// maxCached bounds the tokens whose signature a Verifier remembers.
	maxCached = 16384
)

// The reasons for which Verify refuses a token.
var (
	ErrInvalid = errors.New("the token is not a user token of this installation")
	ErrExpired = errors.New("the token has expired")
	ErrRevoked = errors.New("the token has been revoked")
)

// Claims is what a token says.
type Claims struct {
	ID    string
	User  string
	Admin bool
	// Groups are those that the identity provider gave.
	Groups []string
	// Generation lets one write revoke all of a user's tokens without
	// comparing clocks: raising the user's generation outdates them.
	Generation int64
	Expires    time.Time
	// Parents are the IDs of the tokens that this one was had for. It is revoked with any of them.
	Parents []string

	// Workload, a UID, is set in a token that opens only that, and only together with a
	// secret whose hash is among Bindings.
	Workload string
	Bindings []string
}

// Everyone is the name under which a lowest generation holds for all users.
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

type payload struct {
	jwt.RegisteredClaims
	Admin      bool     `json:"admin,omitempty"`
	Generation int64    `json:"gen,omitempty"`
	Groups     []string `json:"groups,omitempty"`
	Parents    []string `json:"parents,omitempty"`
	Workload   string   `json:"workload,omitempty"`
	Bindings   []string `json:"bindings,omitempty"`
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
		Admin: c.Admin, Groups: c.Groups, Generation: c.Generation, Parents: c.Parents, Workload: c.Workload, Bindings: c.Bindings,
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
	mu     sync.RWMutex
	signed map[string]*Claims
}

// NewVerifier returns a Verifier. With a nil state it refuses every token.
func NewVerifier(state *gatewaypb.UserTokens) *Verifier {
	v := &Verifier{
		keys:        state.GetKeys(),
		revoked:     map[string]bool{},
		generations: state.GetGenerations(),
		signed:      map[string]*Claims{},
	}
	for _, id := range state.GetRevokedIds() {
		v.revoked[id] = true
	}
	return v
}

// Verify returns a valid token's claims, which the caller must not change.
// With ErrExpired and ErrRevoked the claims are returned too.
func (v *Verifier) Verify(token string) (*Claims, error) { return v.VerifyFor(token, "") }

// VerifyFor is Verify for a token that opens only one workload. The caller checks its Bindings.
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
	claims := v.signed[token]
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
	claims = &Claims{
		ID: p.ID, User: p.Subject, Admin: p.Admin, Groups: p.Groups, Generation: p.Generation, Expires: p.ExpiresAt.Time,
		Parents: p.Parents, Workload: p.Workload, Bindings: p.Bindings,
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.signed) >= maxCached {
		clear(v.signed)
	}
	v.signed[strings.Clone(token)] = claims // It may be part of a long header.
	return claims
}

func (v *Verifier) key(token *jwt.Token) (any, error) {
	id, _ := token.Header["kid"].(string)
	return ed25519.PublicKey(v.keys[id]), nil
}
