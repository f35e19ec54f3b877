package signin

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestClaims(t *testing.T) {
	for _, c := range []struct{ owner, groups, claims, want string }{
		{"email", "groups", `{"email": "Ann@Example.com", "email_verified": true, "groups": ["a", 1, "b"]}`, "ann@example.com [a b]"},
		{"email", "groups", `{"email": "ann@example.com", "email_verified": "true"}`, "ann@example.com []"},
		{"email", "groups", `{"email": "ann@example.com", "xms_edov": true}`, "ann@example.com []"},
		{"email", "groups", `{"email": "ann@example.com", "xms_edov": "1"}`, "ann@example.com []"},
		{"email", "groups", `{"email": "ann@example.com"}`, "refused"},
		{"email", "groups", `{"email": "ann@example.com", "xms_edov": false}`, "refused"},
		{"email", "groups", `{"email": "ann@example.com", "email_verified": true, "xms_edov": false}`, "refused"},
		{"email", "groups", `{"email": "ann@example.com", "email_verified": false}`, "refused"},
		{"email", "groups", `{"email": "ann@example.com", "email_verified": "false"}`, "refused"},
		{"upn", "groups", `{"upn": "Ann@example.com", "email": "ann@example.com", "xms_edov": false}`, "refused"},
		{"email", "groups", `{"name": "Ann"}`, "refused"},
		{"name", "realm.roles", `{"name": "Ann", "realm": {"roles": ["a"]}}`, "Ann [a]"},
		{"name", "https://example.com/groups", `{"name": "Ann", "https://example.com/groups": "a"}`, "Ann [a]"},
	} {
		p, person := &provider{Settings: Settings{OwnerClaim: c.owner, GroupsClaim: c.groups}}, profile{}
		if err := json.Unmarshal([]byte(c.claims), &person.claims); err != nil {
			t.Fatal(err)
		}
		got := "refused"
		if name, err := p.userName(person); err == nil {
			got = fmt.Sprint(name, " ", p.groupsOf(person))
		}
		if got != c.want {
			t.Errorf("%s gives %s, want %s", c.claims, got, c.want)
		}
	}
}

func TestAllowedDomains(t *testing.T) {
	const verified = `"email": "ann@Example.com", "email_verified": true`
	for _, c := range []struct {
		settings          Settings
		claims, unmetRule string
	}{
		{Settings{}, verified, ""},
		{Settings{}, `"email": "ann@example.com"`, "domain"},
		{Settings{TrustEmail: true}, `"email": "ann@example.com", "email_verified": false`, ""},
		{Settings{}, `"email": "ann@notexample.com", "email_verified": true`, "domain"},
		{Settings{}, `"email": "ann@example.com@other.org", "email_verified": true`, "domain"},
		{Settings{Issuer: googleIssuer}, verified, "domain"},
		{Settings{Issuer: googleIssuer}, verified + `, "hd": "example.com"`, ""},
		{Settings{Issuer: googleIssuer}, verified + `, "hd": "other.org"`, "domain"},
		{Settings{AllowedGroups: []string{"staff"}}, verified, "group"},
		{Settings{AdminUsers: []string{"ann"}}, `"email": "ann@other.org"`, ""},
	} {
		p, person := &provider{Settings: c.settings}, profile{}
		p.AllowedDomains = []string{"@EXAMPLE.com"}
		if err := json.Unmarshal([]byte("{"+c.claims+"}"), &person.claims); err != nil {
			t.Fatal(err)
		}
		if got := p.unmetRule("ann", p.membershipOf(person)); got != c.unmetRule {
			t.Errorf("with %+v, %s lacks %q, want %q", c.settings, c.claims, got, c.unmetRule)
		}
	}
}
