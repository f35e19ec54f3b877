// Package cli is the warren command. It is a client of the API and nothing
// more, and follows kubectl wherever kubectl has a habit.
package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/envflag"
	"github.com/warren-rde/warren/internal/version"
)

// options are the flags that every command has.
type options struct {
	config, server, token, caFile, namespace, team string

	// typed holds the flags that were on the command line, as opposed to in the
	// environment. They beat their alternatives from there.
	typed map[string]bool
	// tokenSource is the flag, variable or file whose token connect chose.
	tokenSource string
}

// New returns the root command. It prints no errors: pass them to Report.
func New() *cobra.Command {
	o := new(options)
	root := &cobra.Command{
		Use:   "warren",
		Short: "Give a workload's services stable addresses through one tunnel",
		Long: `warren manages the workspaces, RDEAgents and tokens of a Warren server.

Every flag can also be set in the environment: --ca-file is WARREN_CA_FILE.`,
		Example: `  warren create studio --template python
  warren apply -f studio.yaml
  WARREN_TOKEN=$(warren token agent studio) warren-agent --server http://localhost:8080
  warren get`,
		Version:           version.String(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return o.complete(cmd) },
	}
	root.SetFlagErrorFunc(usageError)

	flags := root.PersistentFlags()
	flags.StringVar(&o.config, "config", "", "client configuration `file` (default ~/.warren/config)")
	flags.StringVar(&o.server, "server", "", "the server's `URL`; one other than the configuration's needs --token")
	flags.StringVar(&o.token, "token", "", "user `token`, in place of the configuration's")
	flags.StringVar(&o.caFile, "ca-file", "", "PEM `file` with the server's CA, in place of the configuration's")
	flags.StringVarP(&o.namespace, "namespace", "n", crds.DefaultNamespace, "`namespace` of the RDEAgents")
	flags.StringVar(&o.team, "team", api.DefaultTeam, "the `team` whose workspaces and templates are meant")
	completeFlag(root, "namespace", o.completeNamespaces)

	root.AddCommand(o.createCommand(), o.applyCommand(), o.getCommand(), o.describeCommand(), o.deleteCommand(), o.logsCommand(), o.restartCommand(), o.tokenCommand(), o.envoyBootstrapCommand())
	root.AddCommand(slices.Concat(o.accountCommands(), o.reachCommands(), o.sharingCommands())...)
	for _, p := range powerCommands {
		root.AddCommand(o.powerCommand(p))
	}
	o.explainRefusals(root)
	return root
}

// complete reads the flags that the command line left to the environment.
func (o *options) complete(cmd *cobra.Command) error {
	o.typed = map[string]bool{}
	cmd.Flags().VisitAll(func(f *pflag.Flag) { o.typed[f.Name] = f.Changed })
	if err := envflag.Apply(cmd.Flags()); err != nil {
		return err
	}
	// The agent reads WARREN_TOKEN too, and its token is of no use here.
	if !o.typed["token"] && isAgentToken(o.token) {
		o.token = ""
	}
	o.namespace = cmp.Or(o.namespace, crds.DefaultNamespace)
	o.team = cmp.Or(o.team, api.DefaultTeam)
	return cmp.Or(checkName("namespace", o.namespace), checkName("team", o.team))
}

// Report prints a command's error, and what to do about it if it does not say.
func Report(w io.Writer, err error) {
	for line := range strings.SplitSeq("error: "+strings.TrimSpace(err.Error()), "\n") {
		fmt.Fprintln(w, printable(strings.ReplaceAll(line, "\t", "  ")))
	}
	if advice := advise(err); advice != "" {
		fmt.Fprintln(w, advice)
	}
}

func advise(err error) string {
	if descriptors.Exhausted(err) {
		return "This program has run out of file descriptors; " + descriptors.Advice + "."
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return "Check the server's URL, and pass --ca-file with the ca.pem from its data directory."
	}
	refusal, refused := errors.AsType[*api.Error](err)
	switch {
	case errors.Is(err, http.ErrSchemeMismatch):
		return "Use http:// for that port, or the server's HTTPS port."
	case errors.Is(err, api.ErrUnreachable):
		return `Check that it is running ("warrend up"), or name another with --config or --server.`
	case !refused:
	case refusal.Code == api.CodeNotFound && strings.HasPrefix(refusal.Message, crds.Kind):
		return `"warren get -A" lists those that you can see; -n chooses a namespace.`
	}
	return ""
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nSee \"%s --help\"", err, cmd.CommandPath())
}

// oneArgument is cobra.ExactArgs(1) with an error that says what is wanted.
func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return usageError(cmd, fmt.Errorf("give exactly one argument, %s", what))
		}
		return nil
	}
}
