package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/internal/restapi"
)

// maxKeyFile is far above the size of any key, and keeps a wrong file from being read whole.
const maxKeyFile = 64 << 10

func (a *app) sshKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ssh-key",
		Short: "List, add and remove the SSH keys that open your workspaces",
		Long: `List, add and remove the SSH keys that open your workspaces.

A key opens all your present and future workspaces. Adding one restarts none of them.`,
		Args: cobra.NoArgs, RunE: a.withClient(a.listSSHKeys),
	}
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "List your SSH keys", Args: cobra.NoArgs, RunE: a.withClient(a.listSSHKeys)},
		&cobra.Command{
			Use: "add FILE", Short: "Add a public key, or with - one from standard input", Example: "  warren ssh-key add ~/.ssh/id_ed25519.pub",
			Args: oneArgument("a .pub file"), ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault), RunE: a.withClient(a.addSSHKey),
		},
		&cobra.Command{
			Use: "remove (FINGERPRINT | COMMENT)", Short: "Remove a key; sessions that it opened stay open",
			Args: oneArgument("the key's fingerprint or comment"), RunE: a.withClient(a.removeSSHKey),
		})
	return cmd
}

func (a *app) listSSHKeys([]string) error {
	keys, err := a.client.SSHKeys(a.ctx)
	if err != nil {
		return err
	} else if len(keys) == 0 {
		a.stderr.Linef(`No SSH keys found; add one with "warren ssh-key add FILE".`)
		return nil
	}
	t := a.stdout.Table("")
	t.Row("FINGERPRINT", "TYPE", "AGE", "COMMENT")
	for _, key := range keys {
		kind, _, _ := strings.Cut(key.PublicKey, " ")
		t.Row(key.Fingerprint, kind, output.Age(key.Added), key.Comment)
	}
	return t.Flush()
}

func (a *app) addSSHKey(args []string) error {
	in := a.cmd.InOrStdin()
	if args[0] != "-" {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		in = file
	}
	line, err := io.ReadAll(io.LimitReader(in, maxKeyFile))
	if err != nil {
		return err
	} else if text := string(line); strings.Contains(text, "PRIVATE KEY") || strings.HasPrefix(text, "PuTTY-User-Key-File") {
		return errors.New("that is a private key, and was not sent; give its .pub file")
	}
	key, added, err := a.client.AddSSHKey(a.ctx, string(line))
	if err == nil {
		a.stdout.Linef("%s %s", key.Fingerprint, map[bool]string{true: "added", false: "unchanged"}[added])
	}
	return err
}

func (a *app) removeSSHKey(args []string) error {
	keys, err := a.client.SSHKeys(a.ctx)
	if err != nil {
		return err
	}
	keys = slices.DeleteFunc(keys, func(key restapi.SSHKey) bool {
		return key.Fingerprint != args[0] && (key.Comment != args[0] || key.Comment == "")
	})
	if len(keys) != 1 {
		return fmt.Errorf(`%d of your keys match %q; give a fingerprint from "warren ssh-key list"`, len(keys), args[0])
	}
	if err := a.client.RemoveSSHKey(a.ctx, keys[0].Fingerprint); err != nil {
		return err
	}
	a.stdout.Linef("%s removed", keys[0].Fingerprint)
	return nil
}
