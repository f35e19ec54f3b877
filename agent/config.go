package agent

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"

	"github.com/warren-rde/warren/internal/tunnel"
)

// Config holds the values of warren-agent's flags.
type Config struct {
	// Server is a ws, wss, http or https URL.
	Server string
	// ServerSocket, if set, is a Unix socket to dial in place of Server's host.
	ServerSocket string
	// Exactly one of Token and TokenFile is needed. The file is read at each
	// attempt to connect, so it may change.
	Token, TokenFile string
	// CAFile has PEM certificates to trust in addition to the system's.
	CAFile string
	// CA has further PEM certificates to trust.
	CA []byte
	// Transport is "auto" (or empty), "websocket" or "quic".
	Transport string
	// AllowPorts lists the only ports to dial, as in "22,3000-3999". Empty
	// allows all.
	AllowPorts string
	// Workload, if set, is the [NAMESPACE/]NAME that the token must belong to.
	Workload string
	// Services is the list of services to start with, as in SERVICES_CONFIG.
	Services string
	// Command, if set, is run while the workload is awake.
	Command []string
	// ShareDir, if set, is a directory that the workload's container sees too. It
	// gets a copy of this program, and the sockets for "warren-agent hold" and warren-workspace.
	ShareDir string
	// AuthorizedKeys, if set, is the authorized_keys file in which to keep the workload's SSH
	// keys.
	AuthorizedKeys string
	// SSH lets those who may use the workload's SSH service run anything as this process's user.
	SSH bool
	// OnConnection, if set, is called for each connection that a gateway sends.
	OnConnection func()
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// managesWorkload reports whether the workload runs as the agent's command or in its pod.
func (c *Config) managesWorkload() bool { return len(c.Command) > 0 || c.ShareDir != "" }

// parseServer returns a ws or wss URL with a path.
func parseServer(raw string) (*url.URL, error) {
	const example = "such as wss://warren.example.com/ws"
	raw = strings.TrimSpace(raw)
	if raw == "" {
		return nil, errors.New("--server is missing: give the gateway's URL, " + example)
	}
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" {
		return nil, fmt.Errorf("--server %q is not a URL %s", raw, example)
	}
	if u.User != nil {
		return nil, errors.New("--server must not hold a user name or password: use --token")
	}
	switch u.Scheme {
	case "ws", "http":
		u.Scheme = "ws"
	case "wss", "https":
		u.Scheme = "wss"
	default:
		return nil, fmt.Errorf("--server %q must start with wss://, ws://, https:// or http://", raw)
	}
	u.Path = cmp.Or(strings.TrimSuffix(u.Path, "/"), "/ws")
	return u, nil
}

func (c *Config) tlsConfig(server *url.URL) (*tls.Config, error) {
	config := &tls.Config{ServerName: server.Hostname(), MinVersion: tls.VersionTLS12}
	if server.Scheme != "wss" && c.CAFile == "" {
		return config, nil
	}
	system, _ := x509.SystemCertPool() // If they are missing, the handshake reports it.
	config.RootCAs = cmp.Or(system, x509.NewCertPool())
	if len(c.CA) > 0 && !config.RootCAs.AppendCertsFromPEM(c.CA) {
		return nil, errors.New("--ca is not a certificate; copy the whole command again")
	}
	if c.CAFile == "" {
		return config, nil
	}
	pem, err := os.ReadFile(c.CAFile)
	if err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	if !config.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("--ca-file %s holds no PEM certificate", c.CAFile)
	}
	return config, nil
}

func (c *Config) credentials() (tunnel.Credentials, error) {
	token := c.Token
	switch {
	case c.Token != "" && c.TokenFile != "":
		return tunnel.Credentials{}, errors.New("give either --token or --token-file, not both")
	case c.TokenFile != "":
		data, err := os.ReadFile(c.TokenFile)
		if err != nil {
			return tunnel.Credentials{}, fmt.Errorf("--token-file: %w", err)
		}
		token = string(data)
	}
	token = strings.TrimSpace(strings.TrimPrefix(token, "\ufeff"))
	if token == "" {
		return tunnel.Credentials{}, errors.New("there is no token: get one with `warren token agent NAME` and pass it in --token or --token-file")
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return tunnel.Credentials{}, errors.New("the token has spaces or unusual characters: it should be the one line that `warren token agent NAME` prints")
	}
	return tunnel.Credentials{Token: token, Workload: strings.TrimSpace(c.Workload)}, nil
}
