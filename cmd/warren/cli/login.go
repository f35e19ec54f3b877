package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/oauth2"

	"github.com/warren-rde/warren/cmd/warren/browser"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/weblogin"
)

func (a *app) loginCommand() *cobra.Command {
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "login [URL]",
		Short: "Sign in to a server",
		Long: `Sign in to a server, and keep the login in the configuration. The default server is the last one.

The command shows a code, which you confirm in a browser on this machine or any other.
With --token it stores that token instead.`,
		Example: "  warren login https://warren.example.com",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			path, stored, err := a.LoginFile()
			if err != nil {
				return err
			}
			server := cmp.Or(a.Server, stored.Server)
			if len(args) > 0 {
				server = args[0]
				if !strings.Contains(server, "://") {
					server = "https://" + server
				}
			}
			if server == "" {
				return a.usagef("give the server's URL")
			}
			config, err := a.LoginConfig(server, stored)
			if err == nil && config.Token == "" {
				config.Token, err = a.deviceLogin(config, noBrowser)
			}
			if err != nil {
				return err
			}
			if a.client, err = restapi.NewClient(config); err != nil {
				return err
			}
			caller, err := a.client.Caller(a.ctx)
			if err != nil {
				return err
			}
			if err := a.replaceConfig(path, stored, config); err != nil {
				return err
			}
			a.stdout.Linef("Signed in to %s as %s, until %s.", a.client.Server(), caller.User, caller.Expires.Local().Format("2 Jan 15:04"))
			return nil
		},
	}
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "print the address, but do not open it in a browser")
	return cmd
}

// deviceLogin returns a token once the user has confirmed a code in a browser.
func (a *app) deviceLogin(config clientconfig.Config, noBrowser bool) (string, error) {
	client, err := restapi.NewClient(config)
	if err != nil {
		return "", err
	}
	defer client.Close()
	if server := client.Server(); !weblogin.IsSecureOrigin(server.Scheme, server.Host) {
		return "", fmt.Errorf("a login from %s would cross the network in the clear; use its https address", server)
	}
	return client.DeviceLogin(a.ctx, func(code *oauth2.DeviceAuthResponse) {
		a.stderr.Linef("Confirm the code %s in a browser, at", code.UserCode)
		a.stderr.Linef("  %s", code.VerificationURIComplete)
		if !noBrowser {
			_ = browser.Open(code.VerificationURIComplete) // The user can open the printed address.
		}
	})
}

// replaceConfig keeps a copy of another server's configuration, because its token may be hard to get again.
func (a *app) replaceConfig(path string, old, config clientconfig.Config) error {
	if old.Token != "" && !old.IsFor(config.Server) {
		if err := clientconfig.Write(path+".previous", old); err != nil {
			return err
		}
		a.stderr.Linef("The configuration for %s is now in %s.previous.", old.Server, path)
	}
	return clientconfig.Write(path, config)
}
