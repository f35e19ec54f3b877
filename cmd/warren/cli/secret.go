package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/internal/restapi"
)

func (a *app) secretCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "secret",
		Short: "Set, list and remove the secrets that your workspaces can have",
		Long: `Set, list and remove the secrets that your workspaces can have.

A workspace gets a secret as a variable only if you name it in "warren create --secret NAME".
A running workspace keeps the values that it started with, until "warren restart".`,
		Args: cobra.NoArgs, RunE: a.withClient(a.listSecrets),
	}
	cmd.AddCommand(
		&cobra.Command{
			Use: "set NAME", Short: "Add or replace a secret, whose value comes from standard input",
			Long:    "Add or replace a secret. Type its value, or pass it on standard input. One final line break is dropped.",
			Example: "  warren secret set GIT_TOKEN\n  gh auth token | warren secret set GITHUB_TOKEN",
			// The error must not quote the arguments, one of which may be the value.
			Args: func(cmd *cobra.Command, args []string) error {
				if len(args) != 1 || strings.Contains(args[0], "=") {
					return usageError(cmd, errors.New("give only the secret's name; its value comes from standard input, where other users and the shell's history do not see it"))
				}
				return nil
			},
			RunE: a.withClient(a.setSecret),
		},
		&cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the names of your secrets", Args: cobra.NoArgs, RunE: a.withClient(a.listSecrets)},
		&cobra.Command{Use: "remove NAME", Aliases: []string{"rm", "delete"}, Short: "Remove a secret", Args: oneArgument("the secret's name"), RunE: a.withClient(a.removeSecret)})
	return cmd
}

func (a *app) setSecret(args []string) error {
	value, err := a.readSecret(args[0])
	switch {
	case err != nil:
		return fmt.Errorf("reading the value: %w", err)
	case value == "":
		return errors.New("the value is empty; type it, or pass it on standard input")
	case len(value) > restapi.MaxSecret:
		return fmt.Errorf("the value is larger than the limit of %d KiB", restapi.MaxSecret>>10)
	case !utf8.ValidString(value):
		return errors.New("the value is not text; encode it, for example in base64")
	}
	if err := a.client.SetSecret(a.ctx, args[0], value); err != nil {
		return err
	}
	a.stdout.Linef("secret/%s set", args[0])
	return nil
}

func (a *app) readSecret(name string) (string, error) {
	in := a.cmd.InOrStdin()
	if file, ok := in.(*os.File); ok && output.IsTerminal(file) {
		fmt.Fprintf(a.stderr, "Value of %s: ", output.Escape(name))
		defer fmt.Fprintln(a.stderr)
		value, err := term.ReadPassword(int(file.Fd()))
		return string(value), err
	}
	text := transform.NewReader(in, unicode.BOMOverride(encoding.Nop.NewDecoder()))
	value, err := io.ReadAll(io.LimitReader(text, 2*restapi.MaxSecret))
	return strings.TrimSuffix(strings.TrimSuffix(string(value), "\n"), "\r"), err
}

func (a *app) listSecrets([]string) error {
	secrets, err := a.client.Secrets(a.ctx)
	if err != nil {
		return err
	} else if len(secrets) == 0 {
		a.stderr.Linef(`No secrets found; add one with "warren secret set NAME".`)
		return nil
	}
	t := a.stdout.Table("")
	t.Row("NAME", "AGE")
	for _, secret := range secrets {
		t.Row(secret.Name, output.Age(secret.Updated))
	}
	return t.Flush()
}

func (a *app) removeSecret(args []string) error {
	if err := a.client.RemoveSecret(a.ctx, args[0]); err != nil {
		return err
	}
	a.stdout.Linef("secret/%s removed", args[0])
	return nil
}
