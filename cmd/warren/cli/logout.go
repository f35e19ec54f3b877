package cli

import (
	"net/http"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/restapi"
)

func (a *app) logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "logout",
		Short: "Revoke the configuration's token, and close the connections that it opened",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			path, config, err := a.LoginFile()
			if err != nil {
				return err
			} else if config.Token == "" {
				a.stdout.Linef("Not signed in.")
				return nil
			}
			if a.client, err = restapi.NewClient(config); err != nil {
				return err
			}
			if err := a.client.SignOut(a.ctx); resource.APIError(err).Status == http.StatusUnauthorized {
				a.stderr.Linef("The login had ended already. If it expired, connections that it opened go on.")
			} else if err != nil {
				return err
			}
			config.Token = ""
			if err := clientconfig.Write(path, config); err != nil {
				return err
			}
			a.stdout.Linef("Signed out of %s.", a.client.Server())
			return nil
		},
	}
}
