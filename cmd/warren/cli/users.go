package cli

import (
	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/internal/api"
)

func (o *options) offboardCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "offboard USER",
		Short: "Shut a user out, and stop their workloads",
		Long: `Shut a user out, and stop their workloads.

Their logins, tokens, agent tokens and registered SSH keys stop working, their connections
end, and they cannot sign in again. Their workspaces and volumes stay, stopped.`,
		Example:           "  warren offboard alice@example.com",
		Args:              oneArgument("the user's name"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: o.withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			result, err := client.Offboard(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			for _, name := range result.Stopped {
				say(cmd.OutOrStdout(), "%s is stopped", name)
			}
			say(cmd.OutOrStdout(), "user %s is offboarded", args[0])
			if !result.Known && len(result.Stopped) == 0 {
				say(cmd.ErrOrStderr(), "Nobody has signed in with the identity provider by that name, and it owns nothing. Check its spelling and case.")
			}
			return nil
		}),
	}
}

func (o *options) reinstateCommand() *cobra.Command {
	var rebind bool
	cmd := &cobra.Command{
		Use:               "reinstate USER",
		Short:             "Let an offboarded user sign in again",
		Long:              "Let an offboarded user sign in again. Their old tokens stay revoked, and their workloads stopped.",
		Args:              oneArgument("the user's name"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: o.withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			if err := client.Reinstate(cmd.Context(), api.ReinstateRequest{User: args[0], Rebind: rebind}); err != nil {
				return err
			}
			say(cmd.OutOrStdout(), "user %s may sign in", args[0])
			return nil
		}),
	}
	cmd.Flags().BoolVar(&rebind, "rebind", false, "give the name, with its workspaces, to the next account of the identity provider that claims it")
	return cmd
}
