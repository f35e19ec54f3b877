package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/internal/api"
)

// maxKeyFile is far above any key, and keeps a wrong file from being read whole.
const maxKeyFile = 64 << 10

func (o *options) sshKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ssh-key",
		Short: "List, add and remove the SSH keys that open your workspaces",
		Long: `List, add and remove the SSH keys that open your workspaces.

A key reaches all your workspaces, present and future, and restarts none.`,
		Args: cobra.NoArgs, RunE: o.withClient(listSSHKeys),
	}
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "List your SSH keys", Args: cobra.NoArgs, RunE: o.withClient(listSSHKeys)},
		&cobra.Command{
			Use: "add FILE", Short: "Add a public key, or with - one from standard input", Example: "  warren ssh-key add ~/.ssh/id_ed25519.pub",
			Args: oneArgument("a .pub file"), RunE: o.withClient(addSSHKey),
		},
		&cobra.Command{
			Use: "remove (FINGERPRINT | COMMENT)", Short: "Remove a key; sessions that it opened go on",
			Args: oneArgument("the key's fingerprint or comment"), ValidArgsFunction: cobra.NoFileCompletions, RunE: o.withClient(removeSSHKey),
		})
	return cmd
}

func listSSHKeys(cmd *cobra.Command, client *api.Client, _ []string) error {
	keys, err := client.SSHKeys(cmd.Context())
	if err != nil {
		return err
	} else if len(keys) == 0 {
		say(cmd.ErrOrStderr(), `No SSH keys found; add one with "warren ssh-key add FILE".`)
		return nil
	}
	t := newTable(cmd.OutOrStdout(), "")
	t.row("FINGERPRINT", "TYPE", "AGE", "COMMENT")
	for _, key := range keys {
		kind, _, _ := strings.Cut(key.PublicKey, " ")
		t.row(key.Fingerprint, kind, age(metav1.NewTime(key.Added)), key.Comment)
	}
	return t.Flush()
}

func addSSHKey(cmd *cobra.Command, client *api.Client, args []string) error {
	in := cmd.InOrStdin()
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
	key, added, err := client.AddSSHKey(cmd.Context(), string(line))
	if err == nil {
		say(cmd.OutOrStdout(), "%s %s", key.Fingerprint, map[bool]string{true: "added", false: "unchanged"}[added])
	}
	return err
}

func removeSSHKey(cmd *cobra.Command, client *api.Client, args []string) error {
	keys, err := client.SSHKeys(cmd.Context())
	if err != nil {
		return err
	}
	keys = slices.DeleteFunc(keys, func(key api.SSHKey) bool {
		return key.Fingerprint != args[0] && (key.Comment != args[0] || key.Comment == "")
	})
	if len(keys) != 1 {
		return fmt.Errorf(`%d of your keys match %q; give a fingerprint from "warren ssh-key list"`, len(keys), args[0])
	}
	if err := client.RemoveSSHKey(cmd.Context(), keys[0].Fingerprint); err != nil {
		return err
	}
	say(cmd.OutOrStdout(), "%s removed", keys[0].Fingerprint)
	return nil
}
