package signin

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestClaims(t *testing.T) {
	for _, c := range []struct{ owner, groups, claims, want string }{
		{"email", "groups", `{"email": "Ann@Example.com", "groups": ["a", 1, "b"]}`, "ann@example.com [a b]"},
		{"email", "groups", `{"email": "ann@example.com", "email_verified": false}`, "refused"},
		{"email", "groups", `{"email": "ann@example.com", "email_verified": "false"}`, "refused"},
		{"email", "groups", `{"name": "Ann"}`, "refused"},
		{"name", "realm.roles", `{"name": "Ann", "realm": {"roles": ["a"]}}`, "Ann [a]"},
		{"name", "https://example.com/groups", `{"name": "Ann", "https://example.com/groups": "a"}`, "Ann [a]"},
	} {
		p, who := &provider{Settings: Settings{OwnerClaim: c.owner, GroupsClaim: c.groups}}, person{}
		if err := json.Unmarshal([]byte(c.claims), &who.claims); err != nil {
			t.Fatal(err)
		}
		got := "refused"
		if name, err := p.nameOf(who); err == nil {
			got = fmt.Sprint(name, " ", p.groupsOf(who))
		}
		if got != c.want {
			t.Errorf("%s gives %s, want %s", c.claims, got, c.want)
		}
	}
}
