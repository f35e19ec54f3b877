package main

import (
	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/controlplane/auth/signin"
)

// registerSignIn adds the flags that say who may sign in.
func (p *process) registerSignIn(flags *pflag.FlagSet, s *signin.Settings) {
	flags.DurationVar(&s.Lifetime, "login-lifetime", signin.DefaultLifetime, "end a login after this long at most")
	flags.StringVar(&s.Issuer, "oidc-issuer", "", "sign people in with the OpenID Connect provider at this `URL`")
	flags.StringVar(&s.ClientID, "oidc-client-id", "", "use this client `ID` at the provider; its redirect URI is the public URL followed by /auth/callback")
	p.registerSecret(flags, &s.ClientSecret, "oidc-client-secret", "use this client `secret`; a public client has none")
	flags.StringVar(&s.CAFile, "oidc-ca-file", "", "trust the CA in this PEM `file` for the provider, as well as the system's roots")
	flags.StringSliceVar(&s.Scopes, "oidc-scopes", nil, "ask for these `scopes` as well as openid (default: profile and email, and groups and offline_access if the provider offers them)")
	flags.StringVar(&s.OwnerClaim, "oidc-owner-claim", signin.DefaultOwnerClaim, "name a user after this `claim` at their first sign-in")
	flags.StringVar(&s.GroupsClaim, "oidc-groups-claim", signin.DefaultGroupsClaim, "read a user's groups from this `claim`; use dots for a nested claim")
	flags.StringVar(&s.GroupPattern, "oidc-group-pattern", "", "let shares and teams name only the groups that match this regular `expression` (default: all)")
	flags.StringSliceVar(&s.AllowedGroups, "oidc-allowed-groups", nil, "let only administrators and members of these `groups` sign in")
	flags.StringSliceVar(&s.AllowedDomains, "oidc-allowed-domains", nil, "let only administrators and people of these e-mail or Google Workspace `domains` sign in")
	flags.BoolVar(&s.AllowEveryone, "oidc-allow-everyone", false, "let every account of the provider sign in; with Google, that is every Gmail address")
	flags.BoolVar(&s.TrustEmail, "oidc-trust-email", false, "accept an e-mail address that the provider has not marked as verified; use this only if people cannot choose their own")
	flags.StringSliceVar(&s.AdminGroups, "oidc-admin-groups", nil, "make the members of these `groups` administrators")
	flags.StringSliceVar(&s.AdminUsers, "oidc-admin-users", nil, "also make these `users` administrators")
	flags.DurationVar(&s.Refresh, "oidc-refresh", signin.DefaultRefresh, "ask the provider this often whether each login is still valid")
}
