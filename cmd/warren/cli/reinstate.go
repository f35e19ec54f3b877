package cli

import (
	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/internal/restapi"
)

func (a *app) reinstateCommand() *cobra.Command {
	var rebind bool
	cmd := &cobra.Command{
		Use:   "reinstate USER",
		Short: "Let an offboarded user sign in again",
		Long:  "Let an offboarded user sign in again. Their old tokens stay revoked, and their workloads stay stopped.",
		Args:  oneArgument("the user's name"),
		RunE: a.withClient(func(args []string) error {
			if err := a.client.Reinstate(a.ctx, restapi.ReinstateRequest{User: args[0], Rebind: rebind}); err != nil {
				return err
			}
			a.stdout.Linef("user %s may sign in", args[0])
			return nil
		}),
	}
	cmd.Flags().BoolVar(&rebind, "rebind", false, "give the name and its workspaces to the next account of the identity provider that signs in with it")
	return cmd
}
