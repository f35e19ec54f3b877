package signin

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/usertoken"
)

// This file decides what the provider's claims mean in Warren.

// maxGroupBytes keeps a token small enough for a cookie.
const maxGroupBytes = 1600

// claim returns the claim with that name, or else the value at a dotted path such as
// realm_access.roles.
func (person profile) claim(name string) any {
	if value, ok := person.claims[name]; ok {
		return value
	}
	var value any = person.claims
	for part := range strings.SplitSeq(name, ".") {
		fields, _ := value.(map[string]any)
		value = fields[part]
	}
	return value
}

// verificationClaims say whether an e-mail address has been verified. Entra sends only the second.
var verificationClaims = []string{"email_verified", "xms_edov"}

// emailVerified requires at least one verification claim, and all that are present must be true.
func (p *provider) emailVerified(person profile) bool {
	var verified bool
	for _, name := range verificationClaims {
		if value := person.claims[name]; value != nil {
			verified, _ = strconv.ParseBool(fmt.Sprint(value))
			if !verified {
				break
			}
		}
	}
	return verified || p.TrustEmail
}

// namedByUnverifiedEmail reports whether the owner claim, whatever its name, holds an unverified
// e-mail address.
func (p *provider) namedByUnverifiedEmail(person profile) bool {
	name, _ := person.claim(p.OwnerClaim).(string)
	email, _ := person.claims["email"].(string)
	return email != "" && strings.EqualFold(name, email) && !p.emailVerified(person)
}

// googleIssuer also signs in personal accounts, which can have a verified address at any domain. So
// only its hd claim proves a domain.
const googleIssuer = "https://accounts.google.com"

// domainOf returns the domain that the provider says a person belongs to, or "".
func (p *provider) domainOf(person profile) string {
	if hosted, _ := person.claims["hd"].(string); hosted != "" || p.Issuer == googleIssuer {
		return strings.ToLower(hosted)
	}
	email, _ := person.claims["email"].(string)
	if at := strings.LastIndex(email, "@"); at > 0 && p.emailVerified(person) {
		return strings.ToLower(email[at+1:])
	}
	return ""
}

// A membership holds the facts that decide whether a person may sign in.
type membership struct {
	Groups []string `json:"groups"`
	Domain string   `json:"domain,omitempty"`
}

func (p *provider) membershipOf(person profile) membership {
	return membership{p.groupsOf(person), p.domainOf(person)}
}

// userName returns the user name that a person claims.
func (p *provider) userName(person profile) (string, error) {
	name, _ := person.claim(p.OwnerClaim).(string)
	if p.OwnerClaim == "email" {
		name = strings.ToLower(name)
	}
	switch {
	case p.namedByUnverifiedEmail(person):
		return "", forbiddenPage(name, "Your e-mail address is not verified",
			"Verify it with the identity provider, and sign in again. If that verifies none, an administrator should look at `--oidc-trust-email`.")
	case name == "":
		return "", forbiddenPage("", "The identity provider did not give your name", "An administrator should check `--oidc-owner-claim` and `--oidc-scopes`.")
	case crds.ValidateUser(nil, name) != nil, name == restapi.BuiltInAdministrator, name == "*",
		strings.HasPrefix(name, usertoken.GroupPrefix), strings.HasPrefix(name, usertoken.EnvoyUser("")):
		return "", forbiddenPage(name, "Your name cannot be a user name here", "It is reserved, too long, or not printable. Change it with the identity provider.")
	}
	return name, nil
}

func (p *provider) groupsOf(person profile) (groups []string) {
	switch claim := person.claim(p.GroupsClaim).(type) {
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

// unmetRule returns "group" or "domain" if a user is in no allowed group or domain, and "" if the
// user may sign in.
func (p *provider) unmetRule(user string, m membership) string {
	switch {
	case p.isAdmin(user, m.Groups):
	case len(p.AllowedGroups) > 0 && !overlap(m.Groups, p.AllowedGroups):
		return "group"
	case len(p.AllowedDomains) > 0 && !slices.ContainsFunc(p.AllowedDomains, func(domain string) bool { return normalizeDomain(domain) == m.Domain }):
		return "domain"
	}
	return ""
}

// checkAllowed returns an error page if a user may not sign in.
func (p *provider) checkAllowed(user string, m membership) error {
	switch p.unmetRule(user, m) {
	case "group":
		return forbiddenPage(user, "You are in no group that may use this server", "Ask an administrator to add you to one.")
	case "domain":
		return forbiddenPage(user, "Your account is in no domain that may use this server", "Sign in with your organisation's account, whose address must be verified.")
	}
	return nil
}

// tokenGroups returns the groups that go into a token, and the number that were dropped for lack of
// room.
func (p *provider) tokenGroups(groups []string) (kept []string, dropped int) {
	room := maxGroupBytes
	for _, group := range groups {
		if !p.groupPattern.MatchString(group) {
			continue
		}
		encoded, _ := json.Marshal(group)
		room -= len(encoded) + 1
		if room < 0 {
			dropped++
		} else {
			kept = append(kept, group)
		}
	}
	return kept, dropped
}

// reasonToEnd returns why a login must end, given the user's current membership, or "" if it may
// continue.
func (p *provider) reasonToEnd(claims *usertoken.Claims, m membership) string {
	switch rule := p.unmetRule(claims.User, m); {
	case rule != "":
		return "the user is in none of the allowed " + rule + "s"
	case claims.Admin && !p.isAdmin(claims.User, m.Groups):
		return "the user is no longer an administrator"
	case leftGroup(claims.Groups, m.Groups):
		return "the user has left a group"
	}
	return ""
}

func leftGroup(before, now []string) bool {
	return slices.ContainsFunc(before, func(group string) bool { return !slices.Contains(now, group) })
}
