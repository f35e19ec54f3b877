// Package cli has the verbs of the warren command, each in a file of its name. The
// command is only a client of the API, and follows kubectl's conventions.
package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/cmd/warren/connection"
	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/envflag"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/version"
)

// An app is the state of one run of the command.
type app struct {
	// These are the global flags.
	connection.Options
	namespace, team string

	// setUp sets these before a verb runs.
	cmd            *cobra.Command
	ctx            context.Context
	stdout, stderr output.Printer

	// connect sets these.
	client    *restapi.Client
	resources resource.Client

	resumeState
}

// New returns the root command. It prints no errors: pass them to Report.
func New() *cobra.Command {
	a := new(app)
	root := &cobra.Command{
		Use:   "warren",
		Short: "Give a workload's services stable addresses through one tunnel",
		Long: `warren manages the workspaces, RDEAgents and tokens of a Warren server.

Every flag can also be set in the environment: --ca-file is WARREN_CA_FILE.`,
		Example: `  warren create shop --repo https://git.example.com/team/shop
  warren ssh shop
  warren expose 3000
  warren get`,
		Version:           version.String(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return a.setUp(cmd) },
	}
	root.SetFlagErrorFunc(usageError)

	flags := root.PersistentFlags()
	flags.StringVar(&a.Config, "config", "", "read the client configuration from this `file` (default ~/.warren/config)")
	flags.StringVar(&a.Server, "server", "", "use the server at this `URL`; a server other than the configuration's also needs --token")
	flags.StringVar(&a.Token, "token", "", "use this user `token` instead of the one in the configuration")
	flags.StringVar(&a.CAFile, "ca-file", "", "trust the CA in this PEM `file` instead of the one in the configuration")
	flags.StringVarP(&a.namespace, "namespace", "n", crds.DefaultNamespace, "work in this `namespace`")
	flags.StringVar(&a.team, "team", restapi.DefaultTeam, "work with the workspaces and templates of this `team`")
	completeFlag(root, "namespace", a.completeNamespaces)

	root.AddCommand(
		a.createCommand(), a.applyCommand(), a.getCommand(), a.describeCommand(), a.deleteCommand(),
		a.logsCommand(), a.restartCommand(), a.wakeCommand(), a.sleepCommand(), a.stopCommand(), a.startCommand(),
		a.sshCommand(), a.configSSHCommand(), a.connectCommand(), a.forwardCommand(), a.openCommand(), a.doctorCommand(),
		a.shareCommand(), a.unshareCommand(), a.exposeCommand(), a.secretCommand(), a.sshKeyCommand(),
		a.loginCommand(), a.logoutCommand(), a.tokenCommand(), a.offboardCommand(), a.reinstateCommand(), a.envoyBootstrapCommand(),
	)
	a.wrapVerbs(root)
	return root
}

// setUp reads from the environment the flags that are not on the command line.
func (a *app) setUp(cmd *cobra.Command) error {
	a.cmd, a.ctx = cmd, cmd.Context()
	a.stdout.Writer, a.stderr.Writer = cmd.OutOrStdout(), cmd.ErrOrStderr()
	a.Explicit = map[string]bool{}
	cmd.Flags().VisitAll(func(f *pflag.Flag) { a.Explicit[f.Name] = f.Changed })
	if err := envflag.Apply(cmd.Flags()); err != nil {
		return err
	}
	// The agent reads WARREN_TOKEN too, and its token is of no use here.
	if !a.Explicit["token"] && connection.IsAgentToken(a.Token) {
		a.Token = ""
	}
	a.namespace = cmp.Or(a.namespace, crds.DefaultNamespace)
	a.team = cmp.Or(a.team, restapi.DefaultTeam)
	return cmp.Or(resource.CheckName("namespace", a.namespace), resource.CheckName("team", a.team))
}

// wrapVerbs makes every verb below parent close its client, say which token the
// server refused, and complete no file names unless it asks for them.
func (a *app) wrapVerbs(parent *cobra.Command) {
	for _, verb := range parent.Commands() {
		run := verb.RunE
		verb.RunE = func(cmd *cobra.Command, args []string) error {
			defer a.disconnect()
			return a.ExplainAuthError(run(cmd, args))
		}
		if verb.ValidArgsFunction == nil {
			verb.ValidArgsFunction = cobra.NoFileCompletions
		}
		a.wrapVerbs(verb)
	}
}

// connect makes the API client, but no request. Verbs report a bad argument in preference to its error.
func (a *app) connect() (err error) {
	a.client, err = a.NewClient()
	a.resources = resource.Client{API: a.client, Stderr: a.stderr}
	return err
}

func (a *app) disconnect() {
	if a.client != nil {
		a.client.Close()
	}
}

// A runFunc is a command's RunE.
type runFunc = func(*cobra.Command, []string) error

// withClient is for a verb that has nothing to check before it connects.
func (a *app) withClient(run func(args []string) error) runFunc {
	return func(_ *cobra.Command, args []string) error {
		if err := a.connect(); err != nil {
			return err
		}
		return run(args)
	}
}

// agentVerb completes a command whose one argument names an RDEAgent.
func (a *app) agentVerb(cmd *cobra.Command, run func(name string) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = oneArgument("the RDEAgent's name"), a.completeOneName
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		args, err := a.resolveFullNames(args)
		if err != nil {
			return err
		}
		name, err := resource.ParseAgentName(args[0])
		if err := cmp.Or(err, a.connect()); err != nil {
			return err
		}
		return run(name)
	}
	return cmd
}

// target returns a resource in the chosen team and namespace.
func (a *app) target(kind *resource.Kind, name string) resource.Target {
	return resource.Target{Kind: kind, Team: a.team, Namespace: a.namespace, Name: name}
}

// tcpHost returns the host of the TCP ports for which the server names none.
func (a *app) tcpHost() string { return a.client.Server().Hostname() }

// Report prints a command's error, and advice if the error has none of its own.
func Report(w io.Writer, err error) {
	for line := range strings.SplitSeq("error: "+strings.TrimSpace(err.Error()), "\n") {
		fmt.Fprintln(w, output.Escape(strings.ReplaceAll(line, "\t", "  ")))
	}
	if advice := adviceFor(err); advice != "" {
		fmt.Fprintln(w, advice)
	}
}

func adviceFor(err error) string {
	switch {
	case descriptors.Exhausted(err):
		return "This program has run out of file descriptors; " + descriptors.Advice + "."
	case isUntrustedCertificate(err):
		return "Check the server's URL, and pass --ca-file with the ca.pem from its data directory."
	case errors.Is(err, http.ErrSchemeMismatch):
		return "Use http:// for that port, or the server's HTTPS port."
	case errors.Is(err, restapi.ErrUnreachable):
		return `Check that it is running ("warrend up"), or name another with --config or --server.`
	case resource.IsNotFound(err) && strings.HasPrefix(resource.APIError(err).Message, crds.Kind):
		return `"warren get -A" lists those that you can see; -n chooses a namespace.`
	}
	return ""
}

func isUntrustedCertificate(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}
