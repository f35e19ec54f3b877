package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// accessDefault gives a service the access that its template has for it.
const accessDefault = "default"

func (a *app) shareCommand() *cobra.Command {
	var r shareRequest
	accesses := []string{string(crds.AccessOwner), string(crds.AccessAuthenticated), string(crds.AccessPublic), accessDefault}
	cmd := &cobra.Command{
		Use:   "share (NAME | NAME/SERVICE | NAME PORT) [--with USER]... [--access ACCESS]",
		Short: "Add a port to a workspace, share a service, or show who can reach each",
		Long: `Add a port to a workspace, share a service, or show who can reach each.

The list also has the ports on which programs in the workspace have started to listen.
Such a port keeps its address when you add or share it, unless you give it a --name.

A new port is yours alone until you share it. Nothing is restarted or woken. The
workspace's template limits how many ports you can add, and how widely you can share.
Whoever shares the built-in SSH service gets a shell, and can read the workspace's secrets.`,
		Example: `  warren share studio
  warren share studio 5173 --name app
  warren share studio/app --with bob --with group:devs
  warren share studio/app --access authenticated`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.parse(args); err != nil {
				return usageError(cmd, err)
			}
			switch changesAccess := len(r.with) > 0 || r.access != ""; {
			case r.access != "" && !slices.Contains(accesses, r.access):
				return a.usagef("--access must be one of %s", strings.Join(accesses, ", "))
			case changesAccess && !r.namesService():
				return a.usagef(`say what to share, as in %[1]s/SERVICE or "%[1]s PORT"`, r.workspace)
			case !changesAccess && r.port == 0:
				return a.editSharing(r, nil)
			}
			return a.editSharing(r, r.share)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&r.with, "with", nil, "let this `user`, or group:NAME, reach the service too; may be repeated")
	flags.StringVar(&r.access, "access", "", "set `who` may reach the service: owner (you and the users of --with), authenticated (every user), public, or default (as in the template)")
	flags.StringVar(&r.service, "name", "", "give the new port this `name`, which is part of its address (default port-PORT, or udp-PORT)")
	flags.BoolVar(&r.tcp, "tcp", false, "treat the new port as plain TCP instead of HTTP")
	flags.BoolVar(&r.udp, "udp", false, "treat the new port as UDP instead of HTTP")
	flags.BoolVar(&r.keepHost, "keep-host", false, "pass the real Host header to the new port instead of localhost")
	cmd.MarkFlagsMutuallyExclusive("tcp", "udp", "keep-host")
	completeFlag(cmd, "access", choices(accesses...))
	return cmd
}

// share is the shareEdit of "warren share".
func (r *shareRequest) share(s *sharing, name string) (*restapi.WorkspaceService, error) {
	setting, hasSetting := s.settings[name]
	base, inTemplate := s.templateService(name)
	wanted := r.port
	if !hasSetting && !inTemplate {
		wanted = cmp.Or(wanted, s.foundPort(name))
	}
	switch port := cmp.Or(base.Port, setting.Port); {
	case wanted == 0 && !inTemplate && !hasSetting:
		return nil, s.noSuchService(name)
	case base.Protocol == crds.ProtocolSSH && wanted != 0:
		return nil, fmt.Errorf("%s/%s is the built-in SSH service, which has no port; choose another --name", r.workspace, name)
	case base.Protocol == crds.ProtocolSSH && r.access == string(crds.AccessPublic):
		return nil, fmt.Errorf("%s/%s cannot be public, because it would give anyone a shell; share it --with a user", r.workspace, name)
	case wanted != 0 && port != 0 && port != wanted:
		// The service's users would get a port that was not meant for them.
		return nil, fmt.Errorf("%s/%s is port %d already; choose another --name", r.workspace, name, port)
	case r.port != 0 && port != 0 && r.udp != (cmp.Or(base.Protocol, setting.Protocol) == crds.ProtocolUDP):
		return nil, fmt.Errorf("%s/%s is port %d/%s already; choose another --name", r.workspace, name, port, cmp.Or(base.Protocol, setting.Protocol, crds.ProtocolHTTP))
	case inTemplate && (r.keepHost || r.tcp && base.Protocol != crds.ProtocolTCP):
		return nil, fmt.Errorf("port %d is the template's service %s, of which only --with and --access can be changed", base.Port, name)
	case wanted != 0 && !inTemplate:
		if setting.Port == 0 {
			setting = restapi.WorkspaceService{Port: wanted} // A new port must not inherit the sharing of an earlier service of this name.
		}
		switch {
		case r.tcp:
			setting.Protocol, setting.RewriteHost = crds.ProtocolTCP, nil
		case r.udp:
			setting.Protocol, setting.RewriteHost = crds.ProtocolUDP, nil
		case r.keepHost:
			setting.RewriteHost = new(false)
		}
	}
	if base.Protocol == crds.ProtocolSSH {
		setting = setting.For(base)
		setting.Protocol = crds.ProtocolSSH
	}
	setting.Access = cmp.Or(crds.Access(r.access), setting.Access)
	if r.access == accessDefault {
		setting.Access = ""
	}
	setting.SharedWith = slices.Clone(setting.SharedWith)
	for _, user := range r.with {
		if !slices.Contains(setting.SharedWith, user) {
			setting.SharedWith = append(setting.SharedWith, user)
		}
	}
	return &setting, nil
}
