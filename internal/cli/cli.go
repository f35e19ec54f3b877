// Package cli is the warren command. It is a client of the API and nothing
// more, and follows kubectl wherever kubectl has a habit.
package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/envflag"
	"github.com/warren-rde/warren/internal/version"
)

// options are the flags that every command has.
type options struct {
	config, server, token, caFile, namespace string

	// typed holds the flags that were on the command line, as opposed to in the
	// environment, which the user's next command will have as well.
	typed map[string]bool
}

// New returns the root command. It prints no errors: pass them to Report.
func New() *cobra.Command {
	o := new(options)
	root := &cobra.Command{
		Use:   "warren",
		Short: "Give a workload's services stable addresses through one tunnel",
		Long: `warren manages the RDEAgents and tokens of a Warren server.

Every flag can also be set in the environment: --ca-file is WARREN_CA_FILE.`,
		Example: `  warren apply -f studio.yaml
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
	flags.StringVar(&o.server, "server", "", "the server's `URL`, in place of the configuration's")
	flags.StringVar(&o.token, "token", "", "user `token`, in place of the configuration's")
	flags.StringVar(&o.caFile, "ca-file", "", "PEM `file` with the server's CA, in place of the configuration's")
	flags.StringVarP(&o.namespace, "namespace", "n", crds.DefaultNamespace, "`namespace` of the RDEAgents")
	completeFlag(root, "namespace", o.completeNamespaces)

	root.AddCommand(o.applyCommand(), o.getCommand(), o.describeCommand(), o.deleteCommand(), o.tokenCommand())
	return root
}

// complete reads the flags that the command line left to the environment.
func (o *options) complete(cmd *cobra.Command) error {
	o.typed = map[string]bool{}
	for _, name := range []string{"config", "namespace"} {
		o.typed[name] = cmd.Flags().Changed(name)
	}
	if err := envflag.Apply(cmd.Flags()); err != nil {
		return err
	}
	o.namespace = cmp.Or(o.namespace, crds.DefaultNamespace)
	return checkName("namespace", o.namespace)
}

// configPath is empty if no file was named and there is no home directory.
func (o *options) configPath() string {
	if dir, err := clientconfig.DefaultDir(); o.config == "" && err == nil {
		return filepath.Join(dir, clientconfig.FileName)
	}
	return o.config
}

// connect returns a client, which the caller closes.
func (o *options) connect() (*api.Client, error) {
	config, err := clientconfig.Load(o.configPath())
	if missingDefault := o.config == "" && errors.Is(err, fs.ErrNotExist); err != nil && !missingDefault {
		return nil, fmt.Errorf("%w\nPoint --config or WARREN_CONFIG at the file named config in the server's data directory", err)
	}
	config.Server, config.Token = cmp.Or(o.server, config.Server), cmp.Or(o.token, config.Token)
	if o.caFile != "" {
		ca, err := os.ReadFile(o.caFile)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		config.CA = cmp.Or(string(ca), "\n") // An empty file is a bad CA, not none.
	}

	file := cmp.Or(o.configPath(), "a configuration file")
	switch {
	case config.Server == "":
		return nil, fmt.Errorf("found no server in %s\nStart one with \"warrend up\", point WARREN_CONFIG at the config in its data directory, or pass --server and --token", file)
	case config.Token == "":
		return nil, fmt.Errorf("found no token in %s\nPass --token or set WARREN_TOKEN; an administrator makes one with \"warren token user NAME\"", file)
	}
	return api.NewClient(config)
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
	case refusal.Status == http.StatusUnauthorized:
		return `Use a current user token (not an agent's) in --token, WARREN_TOKEN or the configuration; an administrator makes one with "warren token user NAME".`
	case refusal.Code == api.CodeNotFound:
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
