package usertoken

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-cmp/cmp"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/test/must"
)

func TestVerify(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	_, foreign, _ := ed25519.GenerateKey(nil)
	v := NewVerifier(&gatewaypb.UserTokens{
		Keys: map[string][]byte{KeyID(public): public}, RevokedIds: []string{"stolen"}, Generations: map[string]int64{"bob": 2},
	})
	later := time.Now().Add(time.Hour)
	sign := func(key ed25519.PrivateKey, c Claims) string {
		token, err := Sign(key, c)
		if err != nil {
			t.Fatal(err)
		}
		return token
	}
	good := sign(key, Claims{User: "alice", Expires: later})
	admin := strings.Split(sign(key, Claims{User: "alice", Admin: true, Expires: later}), ".")
	// The public key is no secret, so it must not work as one.
	hmac := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sub": "alice", "aud": audience, "exp": later.Unix()})
	hmac.Header["kid"] = KeyID(public)
	confused, _ := hmac.SignedString([]byte(public))

	for name, c := range map[string]struct {
		token string
		want  error
	}{
		"good":               {good, nil},
		"current generation": {sign(key, Claims{User: "bob", Generation: 2, Expires: later}), nil},
		"older generation":   {sign(key, Claims{User: "bob", Generation: 1, Expires: later}), ErrRevoked},
		"revoked":            {sign(key, Claims{ID: "stolen", User: "alice", Expires: later}), ErrRevoked},
		"expired":            {sign(key, Claims{User: "alice", Expires: time.Now()}), ErrExpired},
		"foreign":            {sign(foreign, Claims{User: "alice", Expires: later}), ErrInvalid},
		"altered":            {admin[0] + "." + admin[1] + good[strings.LastIndex(good, "."):], ErrInvalid},
		"another algorithm":  {confused, ErrInvalid},
		"empty":              {"", ErrInvalid},
	} {
		for range 2 { // The second answer comes from the cache.
			if _, err := v.Verify(c.token); !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		}
	}
}

// Tokens outlive an upgrade, so the names in their payload must not change.
func TestPayloadFormat(t *testing.T) {
	public, key, _ := ed25519.GenerateKey(nil)
	claims := Claims{
		ID: "id", User: "alice", Expires: time.Unix(4e9, 0), Admin: true, Generation: 2,
		Groups: []string{"g"}, Parents: []string{"p"}, Workload: "uid", Bindings: []string{"b"},
	}
	token := must.Get(Sign(key, claims))(t)
	const want = `{"sub":"alice","aud":["warren-workload"],"exp":4000000000,"jti":"id",` +
		`"admin":true,"gen":2,"groups":["g"],"parents":["p"],"workload":"uid","bindings":["b"]}`
	if got := must.Get(base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[1]))(t); string(got) != want {
		t.Errorf("the payload is %s, want %s", got, want)
	}
	v := NewVerifier(&gatewaypb.UserTokens{Keys: map[string][]byte{KeyID(public): public}})
	if diff := cmp.Diff(&claims, must.Get(v.VerifyFor(token, "uid"))(t)); diff != "" {
		t.Error(diff)
	}
}
