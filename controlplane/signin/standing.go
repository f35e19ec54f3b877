package signin

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/usertoken"
)

// This file decides what the provider's claims mean in Warren.

// maxGroupBytes leaves a token room in a cookie.
const maxGroupBytes = 1600

// claim returns the one of a name, or else the one at a path such as realm_access.roles.
func (who person) claim(name string) any {
	if value, ok := who.claims[name]; ok {
		return value
	}
	var value any = who.claims
	for part := range strings.SplitSeq(name, ".") {
		fields, _ := value.(map[string]any)
		value = fields[part]
	}
	return value
}

// nameOf returns the user name that a person claims.
func (p *provider) nameOf(who person) (string, error) {
	name, _ := who.claim(p.OwnerClaim).(string)
	if p.OwnerClaim == "email" {
		if name = strings.ToLower(name); who.claims["email_verified"] == false || who.claims["email_verified"] == "false" {
			return "", refuseUser(name, "Your e-mail address is not verified", "Verify it with the identity provider, and sign in again.")
		}
	}
	switch {
	case name == "":
		return "", refuseUser("", "The identity provider did not give your name", "An administrator should check `--oidc-owner-claim` and `--oidc-scopes`.")
	case crds.ValidateUser(nil, name) != nil, name == api.BuiltInAdministrator, name == "*",
		strings.HasPrefix(name, usertoken.GroupPrefix), strings.HasPrefix(name, usertoken.EnvoyUser("")):
		return "", refuseUser(name, "Your name cannot be a user name here", "It is reserved, too long, or not printable. Change it with the identity provider.")
	}
	return name, nil
}

func (p *provider) groupsOf(who person) (groups []string) {
	switch claim := who.claim(p.GroupsClaim).(type) {
	case string:
		return []string{claim}
	case []any:
		for _, entry := range claim {
			if group, ok := entry.(string); ok {
				groups = append(groups, group)
			}
		}
	}
	return groups
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(entry string) bool { return slices.Contains(b, entry) })
}

func (p *provider) isAdmin(user string, groups []string) bool {
	return overlap(groups, p.AdminGroups) || slices.ContainsFunc(p.AdminUsers, func(admin string) bool {
		return admin == user || p.OwnerClaim == "email" && strings.ToLower(admin) == user
	})
}

func (p *provider) allows(user string, groups []string) bool {
	return len(p.AllowedGroups) == 0 || overlap(groups, p.AllowedGroups) || p.isAdmin(user, groups)
}

// carried returns the groups that go into a token, and how many more would if they fitted.
func (p *provider) carried(groups []string) (kept []string, dropped int) {
	room := maxGroupBytes
	for _, group := range groups {
		if !p.pattern.MatchString(group) {
			continue
		}
		encoded, _ := json.Marshal(group)
		if room -= len(encoded) + 1; room < 0 {
			dropped++
		} else {
			kept = append(kept, group)
		}
	}
	return kept, dropped
}

// lapse says why a login no longer stands for someone with these groups, or returns "".
func (p *provider) lapse(claims *usertoken.Claims, groups []string) string {
	switch {
	case !p.allows(claims.User, groups):
		return "the user is in none of the allowed groups"
	case claims.Admin && !p.isAdmin(claims.User, groups):
		return "the user is no longer an administrator"
	case slices.ContainsFunc(claims.Groups, func(group string) bool { return !slices.Contains(groups, group) }):
		return "the user has left a group"
	}
	return ""
}
