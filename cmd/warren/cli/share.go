package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
)

// accessDefault gives a service the access that its template has for it.
const accessDefault = "default"

func (o *options) sharingCommands() []*cobra.Command {
	return []*cobra.Command{o.shareCommand(), o.unshareCommand(), o.sshKeyCommand()}
}

// A shareRequest is the command line of share or unshare.
type shareRequest struct {
	workspace, service    string
	port                  int32
	with                  []string
	access                string
	tcp, keepHost, remove bool
}

// parse reads "NAME", "NAME/SERVICE" or "NAME PORT". --name has set the service already.
func (r *shareRequest) parse(args []string) error {
	if len(args) == 0 || len(args) > 2 {
		return errors.New("give NAME, NAME/SERVICE or NAME PORT")
	}
	workspace, service, slashed := strings.Cut(args[0], "/")
	switch r.workspace = workspace; {
	case len(args) == 2:
		port, err := strconv.ParseUint(args[1], 10, 16)
		if err != nil || port == 0 {
			return fmt.Errorf("%q is not a port from 1 to 65535; a service is %s/SERVICE, and a user goes in --with", args[1], workspace)
		}
		r.port = int32(port)
	case r.service != "" || r.tcp || r.keepHost:
		return errors.New("--name, --tcp and --keep-host need a PORT")
	}
	if r.service = cmp.Or(r.service, service); slashed || r.service != "" {
		return checkName("service", r.service)
	}
	return nil
}

func (r *shareRequest) namesService() bool { return r.service != "" || r.port != 0 }

func (o *options) shareCommand() *cobra.Command {
	var r shareRequest
	accesses := []string{string(crds.AccessOwner), string(crds.AccessAuthenticated), string(crds.AccessPublic), accessDefault}
	cmd := &cobra.Command{
		Use:   "share (NAME | NAME/SERVICE | NAME PORT) [--with USER]... [--access ACCESS]",
		Short: "Add a port to a workspace, share a service, or show who can reach each",
		Long: `Add a port to a workspace, share a service, or show who can reach each.

A new port is yours alone until you share it. Nothing is restarted or woken. The
workspace's template limits how many ports you can add, and how widely you can share.`,
		Example: `  warren share studio
  warren share studio 5173 --name app
  warren share studio/app --with bob --with group:devs
  warren share studio/app --access authenticated`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.parse(args); err != nil {
				return usageError(cmd, err)
			}
			switch shares := len(r.with) > 0 || r.access != ""; {
			case r.access != "" && !slices.Contains(accesses, r.access):
				return usageError(cmd, fmt.Errorf("--access must be one of %s", strings.Join(accesses, ", ")))
			case shares && !r.namesService():
				return usageError(cmd, fmt.Errorf(`say what to share, as in %[1]s/SERVICE or "%[1]s PORT"`, r.workspace))
			case !shares && r.port == 0:
				return o.editShares(cmd, r, nil)
			}
			return o.editShares(cmd, r, r.share)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&r.with, "with", nil, "a `user`, or group:NAME, who is to reach it too; may be repeated")
	flags.StringVar(&r.access, "access", "", "`who` may reach it: owner (and those of --with), authenticated (every user), public, or default (as in the template)")
	flags.StringVar(&r.service, "name", "", "the new port's `name` in its address (default port-PORT)")
	flags.BoolVar(&r.tcp, "tcp", false, "the new port is not HTTP")
	flags.BoolVar(&r.keepHost, "keep-host", false, "pass the real Host header to the new port, in place of localhost")
	cmd.MarkFlagsMutuallyExclusive("tcp", "keep-host")
	completeFlag(cmd, "access", choices(accesses...))
	return cmd
}

func (o *options) unshareCommand() *cobra.Command {
	var r shareRequest
	cmd := &cobra.Command{
		Use:   "unshare (NAME/SERVICE | NAME PORT) [--with USER]... [--remove]",
		Short: "Make a workspace's service private, take it from some users, or remove a port",
		Example: `  warren unshare studio/app --with bob
  warren unshare studio/app
  warren unshare studio 5173 --remove`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.parse(args); err != nil {
				return usageError(cmd, err)
			} else if !r.namesService() {
				return usageError(cmd, fmt.Errorf(`say what to unshare, as in %[1]s/SERVICE; "warren share %[1]s" lists them`, r.workspace))
			}
			return o.editShares(cmd, r, r.unshare)
		},
	}
	cmd.Flags().StringArrayVar(&r.with, "with", nil, "take it from only this `user` or group:NAME; may be repeated")
	cmd.Flags().BoolVar(&r.remove, "remove", false, "remove a port that you added")
	cmd.MarkFlagsMutuallyExclusive("with", "remove")
	return cmd
}

// share is a shareEdit.
func (r *shareRequest) share(s *shares, name string) (*api.WorkspaceService, error) {
	wish, wished := s.wishes[name]
	own, inTemplate := s.own(name)
	switch has := cmp.Or(own.Port, wish.Port); {
	case r.port == 0 && !inTemplate && !wished:
		return nil, s.noService(name)
	case r.port != 0 && has != 0 && has != r.port:
		// Those with whom it is shared would get a port that was not meant for them.
		return nil, fmt.Errorf("%s/%s is port %d already; choose another --name", r.workspace, name, has)
	case inTemplate && (r.keepHost || r.tcp && own.Protocol != crds.ProtocolTCP):
		return nil, fmt.Errorf("port %d is the template's service %s, of which only --with and --access can be changed", own.Port, name)
	case r.port != 0 && !inTemplate:
		if wish.Port == 0 {
			wish = api.WorkspaceService{Port: r.port} // Not what was shared under this name before.
		}
		if r.tcp {
			wish.Protocol, wish.RewriteHost = crds.ProtocolTCP, nil
		} else if r.keepHost {
			wish.RewriteHost = new(false)
		}
	}
	if wish.Access = cmp.Or(crds.Access(r.access), wish.Access); r.access == accessDefault {
		wish.Access = ""
	}
	wish.SharedWith = slices.Clone(wish.SharedWith)
	for _, user := range r.with {
		if !slices.Contains(wish.SharedWith, user) {
			wish.SharedWith = append(wish.SharedWith, user)
		}
	}
	return &wish, nil
}

// unshare is a shareEdit. It never lets anyone in, as going back to the template's access might.
func (r *shareRequest) unshare(s *shares, name string) (*api.WorkspaceService, error) {
	wish, wished := s.wishes[name]
	own, inTemplate := s.own(name)
	switch {
	case !inTemplate && !wished:
		return nil, s.noService(name)
	case r.remove && inTemplate && wish.Port == 0:
		return nil, fmt.Errorf("%s is the template's service, and cannot be removed; without --remove this makes it private", name)
	case r.remove:
		return nil, nil
	case len(r.with) == 0:
		if wish.Access, wish.SharedWith = "", nil; inTemplate && own.Access != crds.AccessOwner {
			wish = api.WorkspaceService{Access: crds.AccessOwner}
		}
	}
	for _, user := range r.with {
		if slices.Contains(own.SharedWith, user) && !slices.Contains(wish.SharedWith, user) {
			return nil, fmt.Errorf("the template shares %s with %s; only an administrator can change that", name, user)
		} else if !slices.Contains(wish.SharedWith, user) {
			return nil, fmt.Errorf(`%s is not shared with %q; "warren share %s" shows with whom it is`, name, user, r.workspace)
		}
	}
	wish.SharedWith = slices.DeleteFunc(slices.Clone(wish.SharedWith), func(user string) bool { return slices.Contains(r.with, user) })
	return &wish, nil
}
