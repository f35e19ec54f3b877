// Package connection makes the warren command's API client. It chooses the server, the
// token and the CA from the flags, the environment and the client configuration.
package connection

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/tunnel"
)

const newTokenAdvice = `an administrator makes one with "warren token user NAME"`

// Options are the values of the global flags, from the command line or the environment.
type Options struct {
	Config, Server, Token, CAFile string
	// Explicit holds the flags that were on the command line. They override their alternatives in the environment.
	Explicit map[string]bool
	// TokenSource is the flag, variable or file whose token NewClient or LoginConfig chose.
	TokenSource string
	// CA has in PEM the certificates that NewClient chose to trust beside the system's.
	CA string
}

// IsAgentToken reports whether a token is an agent's, which the API does not accept.
func IsAgentToken(token string) bool {
	return strings.HasPrefix(strings.TrimSpace(token), tunnel.TokenPrefix)
}

// ConfigPath returns the client configuration's file, or "" if none was named and there is no home directory.
func (o *Options) ConfigPath() string {
	if dir, err := clientconfig.DefaultDir(); o.Config == "" && err == nil {
		return filepath.Join(dir, clientconfig.FileName)
	}
	return o.Config
}

func (o *Options) configName() string { return cmp.Or(o.ConfigPath(), "a configuration file") }

// TokenIsStored reports whether the chosen token came from the client configuration.
func (o *Options) TokenIsStored() bool { return o.TokenSource == o.configName() }

// source returns the flag or variable that a flag's value came from.
func (o *Options) source(flag string) string {
	if o.Explicit[flag] {
		return "--" + flag
	}
	return "WARREN_" + strings.ToUpper(flag)
}

// overrides reports whether a flag's value takes the place of the one stored in the
// configuration. An explicit --config overrides the environment.
func (o *Options) overrides(flag, value, stored string) bool {
	return value != "" && (o.Explicit[flag] || !o.Explicit["config"] || stored == "")
}

// NewClient returns a client, which the caller must close.
func (o *Options) NewClient() (*restapi.Client, error) {
	stored, err := clientconfig.Load(o.ConfigPath())
	if missingDefault := o.Config == "" && errors.Is(err, fs.ErrNotExist); err != nil && !missingDefault {
		return nil, fmt.Errorf("%w\nPoint --config or WARREN_CONFIG at the file named config in the server's data directory", err)
	}

	config := stored
	if o.overrides("server", o.Server, config.Server) {
		config.Server = o.Server
	}
	if config.Server == "" {
		return nil, fmt.Errorf("found no server in %s\nSign in to one with \"warren login URL\", start one with \"warrend up\", point WARREN_CONFIG at the config in its data directory, or pass --server and --token", o.configName())
	}
	// Another server could use the stored token against the server that issued it.
	if !stored.IsFor(config.Server) {
		config.Token = ""
	}
	o.TokenSource = o.configName()
	if o.overrides("token", o.Token, config.Token) {
		config.Token, o.TokenSource = o.Token, o.source("token")
	}
	if o.overrides("ca-file", o.CAFile, config.CA) {
		if config.CA, err = o.readCA(); err != nil {
			return nil, err
		}
	}

	o.CA = config.CA

	// A malformed URL is reported first, because it also leaves no token.
	client, err := restapi.NewClient(config)
	if err == nil && config.Token == "" {
		return nil, o.missingToken(stored)
	}
	return client, err
}

func (o *Options) readCA() (string, error) {
	ca, err := os.ReadFile(o.CAFile)
	if err != nil {
		return "", fmt.Errorf("--ca-file: %w", err)
	}
	return cmp.Or(string(ca), "\n"), nil // An empty file must count as a bad CA, not as no CA.
}

func (o *Options) missingToken(stored clientconfig.Config) error {
	problem := "found no token in " + o.configName()
	if stored.Token != "" {
		problem = fmt.Sprintf("%s names %s, but the token in %s is only for the server there, %q", o.source("server"), o.Server, o.configName(), stored.Server)
	}
	if IsAgentToken(os.Getenv("WARREN_TOKEN")) {
		problem += ", and WARREN_TOKEN holds an agent's"
	}
	return fmt.Errorf("%s\nRun \"warren login\", or pass --token with a user token; %s", problem, newTokenAdvice)
}

// ExplainAuthError adds to a 401 or 403 where the token came from. It returns other errors unchanged.
func (o *Options) ExplainAuthError(err error) error {
	apiErr, ok := errors.AsType[*restapi.Error](err)
	if !ok || (apiErr.Status != http.StatusUnauthorized && apiErr.Status != http.StatusForbidden) {
		return err
	}
	advice := "The token came from " + o.TokenSource + "."
	if apiErr.Status == http.StatusUnauthorized {
		advice += ` Run "warren login", or use a current user token (not an agent's); ` + newTokenAdvice + "."
		if o.TokenIsStored() {
			advice += "\nIf warrend wrote that file, restarting warrend writes a new token to it."
		}
	}
	return fmt.Errorf("%w\n%s", err, advice)
}

// Environ returns the variables with which a child process makes the same choices as
// client. The token goes in the environment because other users can read a command line.
func (o *Options) Environ(client *restapi.Client) []string {
	var token, caFile string
	if !o.TokenIsStored() {
		token = o.Token
	}
	stored, _ := clientconfig.Load(o.ConfigPath()) // NewClient has reported any error.
	if o.overrides("ca-file", o.CAFile, stored.CA) {
		caFile = o.CAFile
	}
	return []string{"WARREN_CONFIG=" + o.Config, "WARREN_SERVER=" + client.Server().String(), "WARREN_TOKEN=" + token, "WARREN_CA_FILE=" + caFile}
}

// LoginFile returns the file that keeps a login, and its present content.
func (o *Options) LoginFile() (path string, stored clientconfig.Config, err error) {
	path = clientconfig.Resolve(o.ConfigPath())
	if path == "" {
		return "", stored, errors.New("there is no home directory to keep a login in; pass --config")
	}
	if _, err := os.Stat(filepath.Join(filepath.Dir(path), "format")); err == nil && filepath.Base(path) == clientconfig.FileName {
		return "", stored, fmt.Errorf("%s is warrend's own, and signs you in as its administrator\nFor another login, name another file with --config or WARREN_CONFIG", path)
	}
	stored, err = clientconfig.Load(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return path, stored, err
}

// LoginConfig returns the configuration for a login to server. It has a token only if the options have one.
func (o *Options) LoginConfig(server string, stored clientconfig.Config) (config clientconfig.Config, err error) {
	config.Server, config.Token, o.TokenSource = server, o.Token, o.source("token")
	if o.CAFile != "" {
		config.CA, err = o.readCA()
	} else if stored.IsFor(server) {
		config.CA = stored.CA
	}
	return config, err
}
