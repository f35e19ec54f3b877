package workspaces

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/controlplane/fleet/access"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

var own = []crds.Service{
	{Name: "ssh", Port: 22, Protocol: crds.ProtocolTCP},
	{Name: "web", Port: 80, Protocol: crds.ProtocolHTTP, Access: crds.AccessOwner, SharedWith: []string{"ops"}},
	{Name: "docs", Port: 81, Protocol: crds.ProtocolHTTP, Access: crds.AccessAuthenticated},
}

func parseShares(t *testing.T, text string) (w shares) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &w); err != nil {
		t.Fatal(err)
	}
	return w
}

var (
	usual   = rules{restapi.AccessShared, 2, access.Defaults{TCP: crds.AccessPublic}}
	private = rules{restapi.AccessShared, 2, access.Defaults{TCP: crds.AccessOwner}}
	open    = rules{crds.AccessPublic, 2, access.Defaults{TCP: crds.AccessPublic}}
	closed  = rules{crds.AccessOwner, 0, access.Defaults{TCP: crds.AccessPublic}}
)

func TestWishesChangeOnlyWhatTheySayAndRulesAllow(t *testing.T) {
	for _, c := range []struct {
		rules        rules
		wanted, want string // want has the services that differ from the template's
	}{
		{usual, `web: {sharedWith: [bob, ops, bob]}`, "web:80 owner [ops bob]"},
		{usual, `ssh: {sharedWith: [bob]}`, ""},
		{usual, `ssh: {sharedWith: []}`, ""},
		{private, `ssh: {sharedWith: [bob]}`, "ssh:22 owner [bob]"},
		{usual, `ssh: {access: owner, sharedWith: [bob]}`, "ssh:22 owner [bob]"},
		{usual, `docs: {sharedWith: [bob]}`, "docs:81 authenticated [bob]"},
		{usual, `app: {port: 3000}, db: {port: 5432, protocol: TCP}`, "app:3000 owner [] rewritten, db:5432 owner []"},
		{open, `app: {port: 3000, access: public, rewriteHost: false}`, "app:3000 public []"},
		// The rest were allowed once.
		{usual, `web: {access: public, sharedWith: [bob]}, docs: {access: public}`, "web:80 owner [ops bob]"},
		{private, `ssh: {access: public}`, "ssh:22 owner []"},
		{rules{crds.AccessAuthenticated, 0, access.Defaults{TCP: crds.AccessOwner}}, `web: {access: public}`, "web:80 authenticated [ops]"},
		{closed, `web: {sharedWith: [bob]}, app: {port: 3000}`, ""},
		{usual, `c: {port: 3, protocol: TCP}, b: {port: 2, protocol: TCP}, a: {port: 1, protocol: TCP}`, "a:1 owner [], b:2 owner []"},
		{open, `web: {port: 3000, access: public}, app: {port: 80, access: public}, gone: {access: public}`, ""},
	} {
		var got []string
		for i, s := range c.rules.apply(own, parseShares(t, c.wanted)) {
			if i >= len(own) || toJSON(s) != toJSON(own[i]) {
				got = append(got, fmt.Sprintf("%s:%d %s %v%s", s.Name, s.Port, s.Access, s.SharedWith, map[bool]string{true: " rewritten"}[s.RewriteHost]))
			}
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%v, %s: got %q, want %s", c.rules, c.wanted, got, c.want)
		}
	}
}

func TestOnlyNewWishesAreRefused(t *testing.T) {
	for _, c := range []struct {
		rules                rules
		before, wanted, want string
	}{
		{usual, ``, `web: {sharedWith: [bob, "group:devs"]}, docs: {access: authenticated}, ssh: {access: public}, app: {port: 1}`, ""},
		{usual, ``, `web: {access: authenticated}`, "web.access: the template allows at most"},
		{private, ``, `ssh: {access: public}`, "ssh.access: the template allows at most"},
		{usual, ``, `db: {port: 1, protocol: TCP, access: public}`, "db.access: the template allows at most"},
		{closed, ``, `web: {sharedWith: [bob]}`, "web.sharedWith: the template allows no sharing"},
		{usual, ``, `web: {port: 1}`, "web: the template has this service"},
		{usual, ``, `web: {rewriteHost: true}`, "web: the template has this service"},
		{usual, ``, `app: {access: owner}`, "app.port: is required"},
		{usual, `app: {port: 1}`, `app: {access: owner}`, "app.port: is required"},
		{usual, ``, `app: {port: 80}`, "app.port: 80 is the template's service web"},
		{usual, ``, `a--b: {port: 1}`, "a--b.name"},
		{usual, ``, `db: {port: 1, protocol: TCP, rewriteHost: true}`, "db.rewriteHost"},
		{usual, ``, `web: {sharedWith: [bob, "group:"]}`, "web.sharedWith[1]"},
		{usual, ``, `web: {sharedWith: ["*"]}`, "web.sharedWith[0]"},
		{usual, `b: {port: 2}, c: {port: 3}`, `a: {port: 1}, b: {port: 2}, c: {port: 3}`, "a: the template allows 2 extra ports"},
		{usual, `b: {port: 2}, c: {port: 3}`, `a: {port: 1}, b: {port: 2}`, ""},
		{
			closed, `a: {port: 1, access: public, sharedWith: [bob, eve]}, b: {port: 80}, docs: {port: 3}, gone: {access: public}`,
			`a: {port: 1, access: authenticated, sharedWith: [bob]}, b: {port: 80}, docs: {port: 3}, gone: {access: public}`, "",
		},
	} {
		err := c.rules.check(own, parseShares(t, c.wanted), parseShares(t, c.before))
		if (err == nil) != (c.want == "") || err != nil && !strings.HasPrefix(err.Error(), servicesPath+c.want) {
			t.Errorf("%s: got %v, want %q", c.wanted, err, c.want)
		}
	}
}

func TestOverlayComesOffWithoutATrace(t *testing.T) {
	agent, origin := &crds.RDEAgent{Spec: crds.RDEAgentSpec{Services: slices.Clone(own), SSHPublicKeys: []string{"k template"}}}, new(restapi.Origin)
	before := toJSON([]any{agent, origin})
	for _, text := range []string{`ssh: {sharedWith: [bob]}, app: {port: 1}`, `web: {sharedWith: [eve]}`} {
		private.applyTo(agent, origin, parseShares(t, text))
	}
	setOwnerKeys(agent, origin, []string{"k old"})
	setOwnerKeys(agent, origin, []string{"k template", "k new"})
	if spec := agent.Spec; len(spec.Services) != len(own) || spec.Services[0].SharedWith != nil || !slices.Equal(spec.SSHPublicKeys, []string{"k template", "k new"}) {
		t.Errorf("something earlier is left in %s", toJSON(spec))
	}
	private.applyTo(agent, origin, nil)
	setOwnerKeys(agent, origin, nil)
	if after := toJSON([]any{agent, origin}); after != before {
		t.Errorf("got  %s\nwant %s", after, before)
	}
}

func TestOnlyAShareThatSaysSSHOpensAShell(t *testing.T) {
	shell := []crds.Service{{Name: "ssh", Protocol: crds.ProtocolSSH}}
	for wanted, want := range map[string]string{
		`ssh: {access: public}`:                       " []",
		`ssh: {access: authenticated}`:                " []",
		`ssh: {access: owner, sharedWith: [bob]}`:     "owner []",
		`ssh: {protocol: SSH, sharedWith: [bob]}`:     "owner [bob]",
		`ssh: {protocol: SSH, access: authenticated}`: "authenticated []",
	} {
		if s := open.apply(shell, parseShares(t, wanted))[0]; fmt.Sprint(s.Access, " ", s.SharedWith) != want {
			t.Errorf("%s: got %+v, want %q", wanted, s, want)
		}
	}
	for _, c := range []struct {
		own                  []crds.Service
		before, wanted, want string
	}{
		{shell, ``, `ssh: {protocol: SSH, sharedWith: [bob]}`, ""},
		{shell, ``, `ssh: {access: owner}`, ""},
		{shell, ``, `ssh: {sharedWith: [bob]}`, "ssh.protocol: must be SSH"},
		{shell, ``, `ssh: {access: authenticated}`, "ssh.protocol: must be SSH"},
		{shell, `ssh: {access: public}`, `ssh: {protocol: SSH, access: public}`, "ssh.access: SSH is never public"},
		{shell, ``, `app: {port: 1, protocol: SSH}`, "app.port"},
		{own, ``, `ssh: {protocol: SSH, access: public}`, "ssh: the template has this service"},
		// A share that the template has outdated keeps no other from being changed.
		{shell, `ssh: {access: public}`, `ssh: {access: public}, app: {port: 1}`, ""},
		{own, `ssh: {protocol: SSH, sharedWith: [bob]}`, `ssh: {protocol: SSH, sharedWith: [bob]}, app: {port: 1}`, ""},
	} {
		err := open.check(c.own, parseShares(t, c.wanted), parseShares(t, c.before))
		if (err == nil) != (c.want == "") || err != nil && !strings.HasPrefix(err.Error(), servicesPath+c.want) {
			t.Errorf("%s: got %v, want %q", c.wanted, err, c.want)
		}
	}
}
