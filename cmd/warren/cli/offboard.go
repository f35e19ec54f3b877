package cli

import (
	"github.com/spf13/cobra"
)

func (a *app) offboardCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "offboard USER",
		Short: "Shut a user out, and stop their workloads",
		Long: `Shut a user out, and stop their workloads.

Their logins, tokens, agent tokens and registered SSH keys stop working, their connections
end, and they cannot sign in again. Their workspaces are stopped, and keep their volumes.`,
		Example: "  warren offboard alice@example.com",
		Args:    oneArgument("the user's name"),
		RunE: a.withClient(func(args []string) error {
			result, err := a.client.Offboard(a.ctx, args[0])
			if err != nil {
				return err
			}
			for _, name := range result.Stopped {
				a.stdout.Linef("%s is stopped", name)
			}
			a.stdout.Linef("user %s is offboarded", args[0])
			if !result.Known && len(result.Stopped) == 0 {
				a.stderr.Linef("Nobody has signed in with the identity provider by that name, and it owns nothing. Check its spelling and case.")
			}
			return nil
		}),
	}
}
