package main

import (
	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/controlplane"
	"github.com/warren-rde/warren/controlplane/auth/signin"
)

// signInFlags are a control plane's flags for who may sign in.
type signInFlags struct {
	settings signin.Settings
	secret   secretFlag
}

func (p *signInFlags) register(flags *pflag.FlagSet) {
	s := &p.settings
	flags.DurationVar(&s.Lifetime, "login-lifetime", signin.DefaultLifetime, "the longest that a login lasts")
	flags.StringVar(&s.Issuer, "oidc-issuer", "", "the `URL` of the OpenID Connect provider with which people sign in")
	flags.StringVar(&s.ClientID, "oidc-client-id", "", "Warren's client `ID` there; its redirect URI is the public URL and /auth/callback")
	p.secret.register(flags, "oidc-client-secret", "that client's `secret`, unless it is a public one")
	flags.StringVar(&s.CAFile, "oidc-ca-file", "", "a PEM `file` with the provider's CA, to trust beside the system's")
	flags.StringSliceVar(&s.Scopes, "oidc-scopes", nil, "the `scopes` to ask for beside openid (default: profile and email, and groups and offline_access if it offers them)")
	flags.StringVar(&s.OwnerClaim, "oidc-owner-claim", signin.DefaultOwnerClaim, "the `claim` that names a user at their first sign-in")
	flags.StringVar(&s.GroupsClaim, "oidc-groups-claim", signin.DefaultGroupsClaim, "the `claim` with a user's groups; dots lead into objects")
	flags.StringVar(&s.GroupPattern, "oidc-group-pattern", "", "a regular `expression` for the groups that shares and teams can name (default: all)")
	flags.StringSliceVar(&s.AllowedGroups, "oidc-allowed-groups", nil, "only administrators and members of these `groups` may sign in")
	flags.StringSliceVar(&s.AllowedDomains, "oidc-allowed-domains", nil, "only administrators and people of these e-mail `domains`, or Google Workspace domains, may sign in")
	flags.BoolVar(&s.AllowEveryone, "oidc-allow-everyone", false, "let every account of the provider sign in; with Google, that is every Gmail address")
	flags.BoolVar(&s.TrustEmail, "oidc-trust-email", false, "count an e-mail address that the provider does not call verified; only for one where people cannot choose theirs")
	flags.StringSliceVar(&s.AdminGroups, "oidc-admin-groups", nil, "the `groups` whose members are administrators")
	flags.StringSliceVar(&s.AdminUsers, "oidc-admin-users", nil, "further `users` who are administrators")
	flags.DurationVar(&s.Refresh, "oidc-refresh", signin.DefaultRefresh, "how often the provider is asked whether each login still stands")
}

func (p *signInFlags) apply(config *controlplane.Config) (err error) {
	config.SignIn = p.settings
	config.SignIn.ClientSecret, err = p.secret.read()
	return err
}
