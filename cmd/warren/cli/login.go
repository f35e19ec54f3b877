package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/oauth2"

	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/weblogin"
)

func (o *options) accountCommands() []*cobra.Command {
	return []*cobra.Command{o.loginCommand(), o.logoutCommand(), o.offboardCommand(), o.reinstateCommand()}
}

func (o *options) loginCommand() *cobra.Command {
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "login [URL]",
		Short: "Sign in to a server",
		Long: `Sign in to a server, by default the one of last time, and keep the login in the configuration.

It shows a code, which you confirm in a browser on this machine or any other.
With --token it keeps that token instead.`,
		Example:           "  warren login https://warren.example.com",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			path, stored, err := o.ownConfig()
			if err != nil {
				return err
			}
			config, err := o.loginTarget(cmd, args, stored)
			if err == nil && config.Token == "" {
				config.Token, err = askForToken(cmd, config, noBrowser)
			}
			if err != nil {
				return err
			}
			client, err := api.NewClient(config)
			if err != nil {
				return err
			}
			defer client.Close()
			o.tokenSource = o.source("token")
			caller, err := client.Caller(cmd.Context())
			if err != nil {
				return err
			}
			if err := replaceConfig(cmd, path, stored, config); err != nil {
				return err
			}
			say(cmd.OutOrStdout(), "Signed in to %s as %s, until %s.", client.Server(), caller.User, caller.Expires.Local().Format("2 Jan 15:04"))
			return nil
		},
	}
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address to open")
	return cmd
}

// ownConfig returns the file that a login goes into, and what it has now.
func (o *options) ownConfig() (path string, stored clientconfig.Config, err error) {
	if path = o.configPath(); path == "" {
		return "", stored, errors.New("there is no home directory to keep a login in; pass --config")
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, clientconfig.FileName)
	}
	if _, err := os.Stat(filepath.Join(filepath.Dir(path), "format")); err == nil && filepath.Base(path) == clientconfig.FileName {
		return "", stored, fmt.Errorf("%s is warrend's own, and signs you in as its administrator\nFor another login, name another file with --config or WARREN_CONFIG", path)
	}
	if stored, err = clientconfig.Load(path); errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	return path, stored, err
}

// loginTarget returns a configuration that has a token only if one was given.
func (o *options) loginTarget(cmd *cobra.Command, args []string, stored clientconfig.Config) (clientconfig.Config, error) {
	config := clientconfig.Config{Server: cmp.Or(o.server, stored.Server), Token: o.token}
	if len(args) > 0 {
		config.Server = withScheme(args[0])
	}
	if config.Server == "" {
		return config, usageError(cmd, errors.New("give the server's URL"))
	}
	if stored.IsFor(config.Server) {
		config.CA = stored.CA
	}
	var err error
	if o.caFile != "" {
		config.CA, err = readCA(o.caFile)
	}
	return config, err
}

func askForToken(cmd *cobra.Command, config clientconfig.Config, noBrowser bool) (string, error) {
	client, err := api.NewClient(config)
	if err != nil {
		return "", err
	}
	defer client.Close()
	if server := client.Server(); !weblogin.Safe(server.Scheme, server.Host) {
		return "", fmt.Errorf("a login from %s would cross the network in the clear; use its https address", server)
	}
	return client.DeviceLogin(cmd.Context(), func(code *oauth2.DeviceAuthResponse) {
		say(cmd.ErrOrStderr(), "Confirm the code %s in a browser, at", code.UserCode)
		say(cmd.ErrOrStderr(), "  %s", code.VerificationURIComplete)
		if !noBrowser {
			_ = openBrowser(code.VerificationURIComplete) // The address is on the screen.
		}
	})
}

// replaceConfig keeps a copy of another server's configuration, whose token may be hard to come by.
func replaceConfig(cmd *cobra.Command, path string, old, config clientconfig.Config) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if old.Token != "" && !old.IsFor(config.Server) {
		if err := clientconfig.Write(path+".previous", old); err != nil {
			return err
		}
		say(cmd.ErrOrStderr(), "The configuration for %s is now in %s.previous.", old.Server, path)
	}
	return clientconfig.Write(path, config)
}

func (o *options) logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "logout",
		Short: "Revoke the configuration's token, and close the connections that it opened",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path, config, err := o.ownConfig()
			if err != nil {
				return err
			} else if config.Token == "" {
				say(cmd.OutOrStdout(), "Not signed in.")
				return nil
			}
			client, err := api.NewClient(config)
			if err != nil {
				return err
			}
			defer client.Close()
			err = client.SignOut(cmd.Context())
			if refusal, ok := errors.AsType[*api.Error](err); err != nil && (!ok || refusal.Status != http.StatusUnauthorized) {
				return err
			} else if err != nil {
				say(cmd.ErrOrStderr(), "The login had ended already. If it expired, connections that it opened go on.")
			}
			config.Token = ""
			if err := clientconfig.Write(path, config); err != nil {
				return err
			}
			say(cmd.OutOrStdout(), "Signed out of %s.", client.Server())
			return nil
		},
	}
}
