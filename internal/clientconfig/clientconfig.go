// Package clientconfig reads and writes the file that tells the warren command
// which server to use, and with which token.
package clientconfig

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/warren-rde/warren/internal/atomicfile"
)

// FileName is the name of the file in a data directory.
const FileName = "config"

// Config is the file's content. It is complete in itself, so that it can be
// copied to another machine.
type Config struct {
	// Server is the API's URL, such as https://warren.example.com.
	Server string `yaml:"server"`
	// Token is a user token.
	Token string `yaml:"token"`
	// CA holds certificates, in PEM, to trust beside the system's.
	CA string `yaml:"ca,omitempty"`
}

// IsFor reports whether server has the origin of c.Server, and so may be sent
// c.Token.
func (c Config) IsFor(server string) bool {
	own := origin(c.Server)
	return own != "" && own == origin(server)
}

// origin returns a URL's scheme, host and port in a canonical form, or "".
func origin(server string) string {
	u, err := url.Parse(strings.TrimSpace(server))
	if err != nil {
		return ""
	}
	// Names under .localhost are not the same as localhost: they are workloads,
	// which could read the token.
	host := strings.ToLower(u.Hostname())
	if host == "127.0.0.1" || host == "::1" {
		host = "localhost"
	}
	switch u.Scheme {
	case "http", "ws":
		return "http://" + net.JoinHostPort(host, cmp.Or(u.Port(), "80"))
	case "https", "wss":
		return "https://" + net.JoinHostPort(host, cmp.Or(u.Port(), "443"))
	}
	return ""
}

// DefaultDir returns ~/.warren, where the server keeps its data and the client
// looks for its configuration unless they are told otherwise.
func DefaultDir() (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("finding ~/.warren: %w", err)
	}
	return filepath.Join(home, ".warren"), nil
}

// Resolve returns path, or the configuration in it if path is a directory.
func Resolve(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return filepath.Join(path, FileName)
	}
	return path
}

// Load reads the file at path, or the one in the directory at path. It ignores
// fields that it does not know, which a newer server may have written.
func Load(path string) (Config, error) {
	path = Resolve(path)
	data, err := os.ReadFile(path)
	if err != nil {
		return Config{}, fmt.Errorf("reading the client configuration: %w", err)
	}
	config, err := Parse(data)
	if err != nil {
		return Config{}, fmt.Errorf("%s is not a client configuration: %w", path, err)
	}
	return config, nil
}

// Parse reads a file's content.
func Parse(data []byte) (config Config, err error) {
	err = yaml.Unmarshal(data, &config)
	return config, err
}

// Marshal returns a file's content.
func (c Config) Marshal() []byte {
	data, _ := yaml.Marshal(c) // Any string can be encoded.
	return data
}

// Write replaces the file at path in one step, with one that only its owner
// can read, whatever the mode of the old one was.
func Write(path string, config Config) error {
	if err := atomicfile.Replace(path, config.Marshal(), 0o600); err != nil {
		return fmt.Errorf("writing the client configuration: %w", err)
	}
	return nil
}
