package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	// maxToken is far above the length of any token.
	maxToken = 16 << 10
	// lockoutAdvice tells an installation's only administrator how to get access again.
	lockoutAdvice = `The token in the configuration that warrend writes is one of user admin's.
Once it is revoked, restarting warrend writes a new one.`
)

func (a *app) tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Create and revoke tokens",
		// Without this, Cobra would print the help and succeed, and $(...) would take the help for a token.
		RunE: func(*cobra.Command, []string) error {
			return a.usagef(`say "token agent NAME", "token user NAME" or "token revoke"`)
		},
	}
	cmd.AddCommand(a.agentTokenCommand(), a.userTokenCommand(), a.providerTokenCommand(), a.revokeCommand())
	return cmd
}

// printToken prints the result of a call that returns a token. It fails if the token cannot be written, as on a full disk.
func (a *app) printToken(token string, err error) error {
	if err == nil {
		_, err = fmt.Fprintln(a.stdout, output.Escape(token))
	}
	return err
}

func (a *app) agentTokenCommand() *cobra.Command {
	var asCommand bool
	cmd := &cobra.Command{
		Use:   "agent NAME",
		Short: "Print a new token for an RDEAgent's agent",
		Long: `Print a new token for an RDEAgent's agent.

The token is shown only once, and works until it is revoked or the RDEAgent is
deleted. Earlier tokens keep working.`,
		Example: "  warren token agent studio --command\n  warren token agent studio > token",
	}
	cmd.Flags().BoolVar(&asCommand, "command", false, "print the whole command that starts the agent, for any machine that reaches the server")
	return a.agentVerb(cmd, func(name string) error {
		// WARREN_COMMAND in the environment must not change what a script reads.
		if !asCommand || !a.Explicit["command"] {
			return a.printToken(a.client.CreateAgentToken(a.ctx, a.namespace, name))
		}
		agent, err := a.client.Get(a.ctx, a.namespace, name)
		if err != nil {
			return err
		}
		command, err := a.agentCommand(agent)
		if err := a.printToken(command, err); err != nil {
			return err
		}
		a.noteOnAgentCommand(command, agent)
		return nil
	})
}

func (a *app) providerTokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "provider NAMESPACE",
		Short: "Print the token for a registered provider's sidecars",
		Long: `Print the token for a registered provider's sidecars.

The token stays the same until the provider is deleted and registered again.`,
		Example: "  warren token provider Example.Data > token",
		Args:    oneArgument("the provider's namespace"),
		RunE: func(_ *cobra.Command, args []string) error {
			if !manifest.ResourceName.MatchString(args[0]) {
				return fmt.Errorf("%q is not a namespace such as Example.Data", args[0])
			}
			if err := a.connect(); err != nil {
				return err
			}
			return a.printToken(a.client.ProviderToken(a.ctx, args[0]))
		},
	}
}

func (a *app) userTokenCommand() *cobra.Command {
	var admin bool
	var expires string
	cmd := &cobra.Command{
		Use:   "user NAME",
		Short: "Print a new token for a user",
		Long: `Print a new token for a user. The user needs no other account.

With the token, warren acts as that user, for example to create workspaces. In the
Warren-Token header, the token opens the user's HTTP services.`,
		Example: `  curl -H "Warren-Token: $(warren token user alice)" http://web.user-alice-studio.localhost:8080
  warren token user ops --admin --expires 12h`,
		Args: oneArgument("the user's name"),
		RunE: func(_ *cobra.Command, args []string) error {
			lifetime, err := crds.ParseDuration(expires)
			if err == nil && lifetime.Seconds() < 1 {
				err = errors.New("must be at least a second, as every user token expires")
			}
			if err != nil {
				return a.usagef("--expires %q: %w", expires, err)
			}
			if err := a.connect(); err != nil {
				return err
			}
			return a.printToken(a.client.CreateUserToken(a.ctx, args[0], admin, lifetime))
		},
	}
	cmd.Flags().BoolVar(&admin, "admin", false, "let the token change everything and reach every service")
	cmd.Flags().StringVar(&expires, "expires", "30d", "give the token this `lifetime`, such as 12h or 90d")
	return cmd
}

func (a *app) revokeCommand() *cobra.Command {
	var agent, user, envoy string
	cmd := &cobra.Command{
		Use:   "revoke (TOKEN | - | --agent NAME | --user NAME | --envoy NAME)",
		Short: "Revoke tokens, and close the connections that they opened",
		Long:  "Revoke tokens, and close the connections that they opened.\n\n" + lockoutAdvice,
		Example: `  warren token revoke - < leaked-token
  warren token revoke --agent studio
  warren token revoke --user alice`,
		RunE: func(_ *cobra.Command, args []string) error {
			// Anything on the command line overrides all three variables in the environment.
			given := len(args)
			explicit := len(args) > 0 || a.Explicit["agent"] || a.Explicit["user"] || a.Explicit["envoy"]
			for flag, value := range map[string]*string{"agent": &agent, "user": &user, "envoy": &envoy} {
				if explicit && !a.Explicit[flag] {
					*value = ""
				}
				if *value != "" {
					given++
				}
			}
			if given != 1 {
				return a.usagef("give exactly one of: a token, - to read one from standard input, --agent NAME, --user NAME, --envoy NAME")
			}
			if err := a.connect(); err != nil {
				return err
			}
			what, err := a.revoke(args, agent, user, envoy)
			if err != nil {
				return err
			}
			a.stdout.Linef("%s revoked", what)
			if user == restapi.BuiltInAdministrator {
				fmt.Fprintln(a.stderr, lockoutAdvice)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&agent, "agent", "", "revoke every agent token of the RDEAgent with this `name`")
	cmd.Flags().StringVar(&user, "user", "", "revoke every token that the user with this `name` has now")
	cmd.Flags().StringVar(&envoy, "envoy", "", "revoke every certificate that envoy-bootstrap has made with this `name`")
	completeFlag(cmd, "agent", a.completeNames)
	return cmd
}

// revoke acts on the one argument that is set, and returns a description of what it revoked.
func (a *app) revoke(args []string, agent, user, envoy string) (string, error) {
	switch {
	case envoy != "":
		return "all certificates of the Envoy " + envoy, a.client.RevokeEnvoyCertificates(a.ctx, envoy)
	case user != "":
		return "all tokens of user " + user, a.client.RevokeUserTokens(a.ctx, user)
	case agent != "":
		names, err := a.resolveFullNames([]string{agent})
		if err != nil {
			return "", err
		}
		name, err := resource.ParseAgentName(names[0])
		if err != nil {
			return "", err
		}
		return "all tokens of rdeagent/" + name, a.client.RevokeAgentTokens(a.ctx, a.namespace, name)
	}
	token := args[0]
	if token == "-" {
		data, err := io.ReadAll(io.LimitReader(a.cmd.InOrStdin(), maxToken))
		if err != nil {
			return "", fmt.Errorf("reading the token: %w", err)
		}
		token = string(data)
	}
	token = strings.TrimSpace(token)
	// A name is the likeliest mistake here, and no token is a valid name.
	if resource.CheckName("name", token) == nil {
		return "", fmt.Errorf("%q is not a token; for a name, use --agent %[1]s or --user %[1]s", token)
	}
	return "token", a.client.RevokeToken(a.ctx, token)
}
