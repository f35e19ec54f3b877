package signin

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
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

// verificationClaims say whether an address is its holder's. Entra sends only the second.
var verificationClaims = []string{"email_verified", "xms_edov"}

// vouchesForEmail needs one of those claims, and all that are there to be true.
func (p *provider) vouchesForEmail(who person) bool {
	var vouched bool
	for _, name := range verificationClaims {
		if value := who.claims[name]; value != nil {
			if vouched, _ = strconv.ParseBool(fmt.Sprint(value)); !vouched {
				break
			}
		}
	}
	return vouched || p.TrustEmail
}

// namedByUnverifiedEmail holds for whichever claim repeats the address.
func (p *provider) namedByUnverifiedEmail(who person) bool {
	name, _ := who.claim(p.OwnerClaim).(string)
	email, _ := who.claims["email"].(string)
	return email != "" && strings.EqualFold(name, email) && !p.vouchesForEmail(who)
}

// googleIssuer also signs in private accounts, which can have a verified address at any domain.
const googleIssuer = "https://accounts.google.com"

// domainOf returns the domain that the provider says a person belongs to, or "".
func (p *provider) domainOf(who person) string {
	if hosted, _ := who.claims["hd"].(string); hosted != "" || p.Issuer == googleIssuer {
		return strings.ToLower(hosted)
	}
	email, _ := who.claims["email"].(string)
	if at := strings.LastIndex(email, "@"); at > 0 && p.vouchesForEmail(who) {
		return strings.ToLower(email[at+1:])
	}
	return ""
}

// A membership is what decides whether someone is let in.
type membership struct {
	Groups []string `json:"groups"`
	Domain string   `json:"domain,omitempty"`
}

func (p *provider) membershipOf(who person) membership {
	return membership{p.groupsOf(who), p.domainOf(who)}
}

// nameOf returns the user name that a person claims.
func (p *provider) nameOf(who person) (string, error) {
	name, _ := who.claim(p.OwnerClaim).(string)
	if p.OwnerClaim == "email" {
		name = strings.ToLower(name)
	}
	switch {
	case p.namedByUnverifiedEmail(who):
		return "", refuseUser(name, "Your e-mail address is not verified",
			"Verify it with the identity provider, and sign in again. If that verifies none, an administrator should look at `--oidc-trust-email`.")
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

// lacks returns "group" or "domain" for someone who is in no allowed one, and "" for someone who may sign in.
func (p *provider) lacks(user string, m membership) string {
	switch {
	case p.isAdmin(user, m.Groups):
	case len(p.AllowedGroups) > 0 && !overlap(m.Groups, p.AllowedGroups):
		return "group"
	case len(p.AllowedDomains) > 0 && !slices.ContainsFunc(p.AllowedDomains, func(domain string) bool { return normalDomain(domain) == m.Domain }):
		return "domain"
	}
	return ""
}

// admit returns the refusal for someone who may not sign in.
func (p *provider) admit(user string, m membership) error {
	switch p.lacks(user, m) {
	case "group":
		return refuseUser(user, "You are in no group that may use this server", "Ask an administrator to add you to one.")
	case "domain":
		return refuseUser(user, "Your account is in no domain that may use this server", "Sign in with your organisation's account, whose address must be verified.")
	}
	return nil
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

// lapse says why a login no longer stands for a member of these, or returns "".
func (p *provider) lapse(claims *usertoken.Claims, m membership) string {
	switch groups, lacking := m.Groups, p.lacks(claims.User, m); {
	case lacking != "":
		return "the user is in none of the allowed " + lacking + "s"
	case claims.Admin && !p.isAdmin(claims.User, groups):
		return "the user is no longer an administrator"
	case slices.ContainsFunc(claims.Groups, func(group string) bool { return !slices.Contains(groups, group) }):
		return "the user has left a group"
	}
	return ""
}
