package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/tunnel"
)

const newTokenAdvice = `an administrator makes one with "warren token user NAME"`

func isAgentToken(token string) bool {
	return strings.HasPrefix(strings.TrimSpace(token), tunnel.TokenPrefix)
}

// configPath is empty if no file was named and there is no home directory.
func (o *options) configPath() string {
	if dir, err := clientconfig.DefaultDir(); o.config == "" && err == nil {
		return filepath.Join(dir, clientconfig.FileName)
	}
	return o.config
}

func (o *options) configName() string { return cmp.Or(o.configPath(), "a configuration file") }

// source names where a flag's value came from.
func (o *options) source(flag string) string {
	if o.typed[flag] {
		return "--" + flag
	}
	return "WARREN_" + strings.ToUpper(flag)
}

// replaces reports whether a flag's value takes the place of the one stored in
// the configuration. A typed --config beats the environment.
func (o *options) replaces(flag, value, stored string) bool {
	return value != "" && (o.typed[flag] || !o.typed["config"] || stored == "")
}

// connect returns a client, which the caller closes.
func (o *options) connect() (*api.Client, error) {
	stored, err := clientconfig.Load(o.configPath())
	if missingDefault := o.config == "" && errors.Is(err, fs.ErrNotExist); err != nil && !missingDefault {
		return nil, fmt.Errorf("%w\nPoint --config or WARREN_CONFIG at the file named config in the server's data directory", err)
	}

	config := stored
	if o.replaces("server", o.server, config.Server) {
		config.Server = o.server
	}
	if config.Server == "" {
		return nil, fmt.Errorf("found no server in %s\nSign in to one with \"warren login URL\", start one with \"warrend up\", point WARREN_CONFIG at the config in its data directory, or pass --server and --token", o.configName())
	}
	// Another server could use the token against the one that it is for.
	if !stored.IsFor(config.Server) {
		config.Token = ""
	}
	o.tokenSource = o.configName()
	if o.replaces("token", o.token, config.Token) {
		config.Token, o.tokenSource = o.token, o.source("token")
	}
	if o.replaces("ca-file", o.caFile, config.CA) {
		if config.CA, err = readCA(o.caFile); err != nil {
			return nil, err
		}
	}

	// A malformed URL is reported first, as it also leaves no token.
	client, err := api.NewClient(config)
	if err == nil && config.Token == "" {
		return nil, o.missingToken(stored)
	}
	return client, err
}

// A runFunc is a command's RunE.
type runFunc = func(*cobra.Command, []string) error

// withClient is for a command that has nothing to check before it connects.
func (o *options) withClient(run func(cmd *cobra.Command, client *api.Client, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		client, err := o.connect()
		if err != nil {
			return err
		}
		defer client.Close()
		return run(cmd, client, args)
	}
}

// withName is withClient for a command whose one argument names an RDEAgent.
func (o *options) withName(run func(cmd *cobra.Command, client *api.Client, name string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		name, err := parseName(args[0])
		if err != nil {
			return err
		}
		return o.withClient(func(cmd *cobra.Command, client *api.Client, _ []string) error { return run(cmd, client, name) })(cmd, args)
	}
}

func readCA(path string) (string, error) {
	ca, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("--ca-file: %w", err)
	}
	return cmp.Or(string(ca), "\n"), nil // An empty file is a bad CA, not none.
}

// withScheme takes a bare host to mean HTTPS.
func withScheme(server string) string {
	if strings.Contains(server, "://") {
		return server
	}
	return "https://" + server
}

func (o *options) missingToken(stored clientconfig.Config) error {
	problem := "found no token in " + o.configName()
	if stored.Token != "" {
		problem = fmt.Sprintf("%s names %s, but the token in %s is only for the server there, %q", o.source("server"), o.server, o.configName(), stored.Server)
	}
	if isAgentToken(os.Getenv("WARREN_TOKEN")) {
		problem += ", and WARREN_TOKEN holds an agent's"
	}
	return fmt.Errorf("%s\nRun \"warren login\", or pass --token with a user token; %s", problem, newTokenAdvice)
}

// explainRefusals makes cmd and those below it say which token a server refused.
func (o *options) explainRefusals(cmd *cobra.Command) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error { return o.explainRefusal(run(cmd, args)) }
	}
	for _, child := range cmd.Commands() {
		o.explainRefusals(child)
	}
}

func (o *options) explainRefusal(err error) error {
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok || (refusal.Status != http.StatusUnauthorized && refusal.Status != http.StatusForbidden) {
		return err
	}
	advice := "The token came from " + o.tokenSource + "."
	if refusal.Status == http.StatusUnauthorized {
		advice += ` Run "warren login", or use a current user token (not an agent's); ` + newTokenAdvice + "."
		if o.tokenSource == o.configName() {
			advice += "\nIf warrend wrote that file, restarting warrend writes a new token to it."
		}
	}
	return fmt.Errorf("%w\n%s", err, advice)
}
