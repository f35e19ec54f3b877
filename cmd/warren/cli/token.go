package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/manifest"
)

const (
	// maxToken is far above the length of any token.
	maxToken = 16 << 10
	// lockoutAdvice is the way back in for an installation's only administrator.
	lockoutAdvice = `The token in the configuration that warrend writes is one of user admin's.
Once it is revoked, restarting warrend writes a new one.`
)

func (o *options) tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Create and revoke tokens",
		// Cobra would print the help and succeed, and $(...) would take it for a token.
		RunE: func(cmd *cobra.Command, _ []string) error {
			return usageError(cmd, errors.New(`say "token agent NAME", "token user NAME" or "token revoke"`))
		},
	}
	cmd.AddCommand(o.agentTokenCommand(), o.userTokenCommand(), o.providerTokenCommand(), o.revokeCommand())
	return cmd
}

func (o *options) agentTokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "agent NAME",
		Short: "Print a new token for an RDEAgent's agent",
		Long: `Print a new token for an RDEAgent's agent.

It is shown only this once, and works until it is revoked or the RDEAgent is
deleted. Earlier tokens keep working.`,
		Example:           "  WARREN_TOKEN=$(warren token agent studio) warren-agent --server http://localhost:8080",
		Args:              oneArgument("the RDEAgent's name"),
		ValidArgsFunction: o.completeOneName,
		RunE: o.withName(func(cmd *cobra.Command, client *api.Client, name string) error {
			token, err := client.CreateAgentToken(cmd.Context(), o.namespace, name)
			if err != nil {
				return err
			}
			return printToken(cmd, token)
		}),
	}
}

func (o *options) providerTokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "provider NAMESPACE",
		Short: "Print the token for a registered provider's sidecars",
		Long: `Print the token for a registered provider's sidecars.

It stays the same until the provider is deleted and registered anew.`,
		Example:           "  warren token provider Example.Data > token",
		Args:              oneArgument("the provider's namespace"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !manifest.ResourceName.MatchString(args[0]) {
				return fmt.Errorf("%q is not a namespace such as Example.Data", args[0])
			}
			client, err := o.connect()
			if err != nil {
				return err
			}
			defer client.Close()
			token, err := client.ProviderToken(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return printToken(cmd, token)
		},
	}
}

func (o *options) userTokenCommand() *cobra.Command {
	var admin bool
	var expires string
	cmd := &cobra.Command{
		Use:   "user NAME",
		Short: "Print a new token for a user",
		Long: `Print a new token for a user, who needs no account beyond it.

It opens the user's HTTP services, in the Warren-Token header, and lets warren
read the user's RDEAgents.`,
		Example: `  curl -H "Warren-Token: $(warren token user alice)" http://web.user-alice-studio.localhost:8080
  warren token user ops --admin --expires 12h`,
		Args:              oneArgument("the user's name"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			lifetime, err := crds.ParseDuration(expires)
			if err == nil && lifetime.Seconds() < 1 {
				err = errors.New("must be at least a second, as every user token expires")
			}
			if err != nil {
				return usageError(cmd, fmt.Errorf("--expires %q: %w", expires, err))
			}
			client, err := o.connect()
			if err != nil {
				return err
			}
			defer client.Close()
			token, err := client.CreateUserToken(cmd.Context(), args[0], admin, lifetime)
			if err != nil {
				return err
			}
			return printToken(cmd, token)
		},
	}
	cmd.Flags().BoolVar(&admin, "admin", false, "let the token change everything and reach every service")
	cmd.Flags().StringVar(&expires, "expires", "30d", "`lifetime` of the token, such as 12h or 90d")
	return cmd
}

// printToken fails if the token was lost on the way, as on a full disk.
func printToken(cmd *cobra.Command, token string) error {
	_, err := fmt.Fprintln(cmd.OutOrStdout(), printable(token))
	return err
}

func (o *options) revokeCommand() *cobra.Command {
	var agent, user, envoy string
	cmd := &cobra.Command{
		Use:   "revoke (TOKEN | - | --agent NAME | --user NAME | --envoy NAME)",
		Short: "Revoke tokens, and close the connections that they opened",
		Long:  "Revoke tokens, and close the connections that they opened.\n\n" + lockoutAdvice,
		Example: `  warren token revoke - < leaked-token
  warren token revoke --agent studio
  warren token revoke --user alice`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			given := len(args)
			typed := len(args) > 0 || o.typed["agent"] || o.typed["user"] || o.typed["envoy"]
			for flag, value := range map[string]*string{"agent": &agent, "user": &user, "envoy": &envoy} {
				if typed && !o.typed[flag] {
					*value = ""
				}
				if *value != "" {
					given++
				}
			}
			if given != 1 {
				return usageError(cmd, errors.New("give exactly one of: a token, - to read one from standard input, --agent NAME, --user NAME, --envoy NAME"))
			}
			what, err := o.revoke(cmd, args, agent, user, envoy)
			if err != nil {
				return err
			}
			say(cmd.OutOrStdout(), "%s revoked", what)
			if user == api.BuiltInAdministrator {
				fmt.Fprintln(cmd.ErrOrStderr(), lockoutAdvice)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&agent, "agent", "", "revoke every agent token of the RDEAgent with this `name`")
	cmd.Flags().StringVar(&user, "user", "", "revoke every token that the user with this `name` has now")
	cmd.Flags().StringVar(&envoy, "envoy", "", "revoke every certificate that envoy-bootstrap has made with this `name`")
	completeFlag(cmd, "agent", o.completeNames)
	return cmd
}

// revoke revokes the one of its arguments that is set, and says what that was.
func (o *options) revoke(cmd *cobra.Command, args []string, agent, user, envoy string) (string, error) {
	client, err := o.connect()
	if err != nil {
		return "", err
	}
	defer client.Close()

	switch {
	case envoy != "":
		return "all certificates of the Envoy " + envoy, client.RevokeEnvoyCertificates(cmd.Context(), envoy)
	case user != "":
		return "all tokens of user " + user, client.RevokeUserTokens(cmd.Context(), user)
	case agent != "":
		name, err := parseName(agent)
		if err != nil {
			return "", err
		}
		return "all tokens of " + reference(name), client.RevokeAgentTokens(cmd.Context(), o.namespace, name)
	}
	token := args[0]
	if token == "-" {
		data, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxToken))
		if err != nil {
			return "", fmt.Errorf("reading the token: %w", err)
		}
		token = string(data)
	}
	// Names are the likeliest thing to be here by mistake, and no token is one.
	if token = strings.TrimSpace(token); checkName("name", token) == nil {
		return "", fmt.Errorf("%q is not a token; for a name, use --agent %[1]s or --user %[1]s", token)
	}
	return "token", client.RevokeToken(cmd.Context(), token)
}
