package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

func (a *app) unshareCommand() *cobra.Command {
	var r shareRequest
	cmd := &cobra.Command{
		Use:   "unshare (NAME/SERVICE | NAME PORT) [--with USER]... [--remove]",
		Short: "Make a workspace's service private, take it from some users, or remove a port",
		Example: `  warren unshare studio/app --with bob
  warren unshare studio/app
  warren unshare studio 5173 --remove`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.parse(args); err != nil {
				return usageError(cmd, err)
			} else if !r.namesService() {
				return a.usagef(`say what to unshare, as in %[1]s/SERVICE; "warren share %[1]s" lists them`, r.workspace)
			}
			return a.editSharing(r, r.unshare)
		},
	}
	cmd.Flags().StringArrayVar(&r.with, "with", nil, "stop sharing the service only with this `user` or group:NAME; may be repeated")
	cmd.Flags().BoolVar(&r.remove, "remove", false, "remove a port that you added")
	cmd.MarkFlagsMutuallyExclusive("with", "remove")
	return cmd
}

// unshare is the shareEdit of "warren unshare". It never widens access, as going back to the template's access might.
func (r *shareRequest) unshare(s *sharing, name string) (*restapi.WorkspaceService, error) {
	setting, hasSetting := s.settings[name]
	base, inTemplate := s.templateService(name)
	switch {
	case !inTemplate && !hasSetting && s.foundPort(name) != 0 && (r.remove || len(r.with) > 0):
		return nil, fmt.Errorf("%s was found and not added; it is yours alone, and goes when nothing listens on it", name)
	case !inTemplate && !hasSetting && s.foundPort(name) != 0:
		return nil, nil
	case !inTemplate && !hasSetting:
		return nil, s.noSuchService(name)
	case r.remove && inTemplate && setting.Port == 0:
		return nil, fmt.Errorf("%s is the template's service, and cannot be removed; without --remove this makes it private", name)
	case r.remove:
		return nil, nil
	case len(r.with) == 0 && inTemplate && base.Access != crds.AccessOwner:
		setting = restapi.WorkspaceService{Access: crds.AccessOwner}
	case len(r.with) == 0:
		setting.Access, setting.SharedWith = "", nil
	}
	for _, user := range r.with {
		if slices.Contains(base.SharedWith, user) && !slices.Contains(setting.SharedWith, user) {
			return nil, fmt.Errorf("the template shares %s with %s; only an administrator can change that", name, user)
		} else if !slices.Contains(setting.SharedWith, user) {
			return nil, fmt.Errorf(`%s is not shared with %q; "warren share %s" shows with whom it is`, name, user, r.workspace)
		}
	}
	setting.SharedWith = slices.DeleteFunc(slices.Clone(setting.SharedWith), func(user string) bool { return slices.Contains(r.with, user) })
	return &setting, nil
}
