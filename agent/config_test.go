package agent

import (
	"strings"
	"testing"

	"github.com/warren-rde/warren/internal/dial"
)

func TestServerURLs(t *testing.T) {
	for raw, want := range map[string]string{
		"wss://warren.example.com/ws":   "wss://warren.example.com/ws warren.example.com:443",
		"HTTPS://warren.example.com/\n": "wss://warren.example.com/ws warren.example.com:443",
		"http://[::1]:8080":             "ws://[::1]:8080/ws [::1]:8080",
		"ws://proxy/warren/ws/":         "ws://proxy/warren/ws proxy:80",
	} {
		u, err := parseServer(raw)
		if err != nil || u.String()+" "+dial.Address(u) != want {
			t.Errorf("%q: got %v, %v", raw, u, err)
		}
	}
}

func TestBadConfigurationNamesItsFlag(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"--server is missing":  func(c *Config) { c.Server = "" },
		"is not a URL":         func(c *Config) { c.Server = "warren.example.com:8443" },
		"must start with wss":  func(c *Config) { c.Server = "ftp://example.com" },
		"user name":            func(c *Config) { c.Server = "wss://me:secret@example.com" },
		"there is no token":    func(c *Config) { c.Token = " \n" },
		"unusual characters":   func(c *Config) { c.Token = "a\r\nHeader: b" },
		"not both":             func(c *Config) { c.TokenFile = "f" },
		"--token-file":         func(c *Config) { c.Token, c.TokenFile = "", "missing" },
		"holds no PEM":         func(c *Config) { c.CAFile = "config.go" },
		"use auto":             func(c *Config) { c.Transport = "udp" },
		"quic needs a wss":     func(c *Config) { c.Transport = "quic" },
		`"9-3" is not a port`:  func(c *Config) { c.AllowPorts = "22,9-3" },
		`"" is not a port`:     func(c *Config) { c.AllowPorts = "," },
		"SERVICES_CONFIG is":   func(c *Config) { c.Services = `{"services":[{"name":"a","port":70000}]}` },
		"needs a name and a p": func(c *Config) { c.Services = `{"services":[{"name":"a"}]}` },
	} {
		config := Config{Server: "ws://localhost:8080", Token: "t\n"}
		if _, err := New(config); err != nil {
			t.Fatal(err)
		}
		spoil(&config)
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
