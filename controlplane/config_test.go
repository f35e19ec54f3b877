package controlplane

import (
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/test/must"
)

func TestBadConfigNamesTheCause(t *testing.T) {
	for _, tt := range []struct {
		want  string
		spoil func(*Config)
	}{
		{"needs Etcd", func(c *Config) { c.Etcd = nil }},
		{"--name", func(c *Config) { c.Name = "" }},
		{"join token", func(c *Config) { c.JoinToken = "short" }},
		{"--domain", func(c *Config) { c.Domain = "" }},
		{"--domain", func(c *Config) { c.Domain = "*.example.com" }},
		{"--domain", func(c *Config) { c.Domain = "192.0.2.1" }},
		{"--domain has 203", func(c *Config) { c.Domain = strings.Repeat("a.", 100) + "com" }},
		{"both 0", func(c *Config) { c.HTTPPort, c.HTTPSPort = 0, 0 }},
		{"must differ", func(c *Config) { c.HTTPSPort = c.HTTPPort }},
		{"--tcp-ports", func(c *Config) { c.TCPPorts = "3000-2000" }},
		{"--tcp-ports", func(c *Config) { c.TCPPorts = "0-10" }},
		{"--tcp-ports", func(c *Config) { c.TCPPorts = "2000-65536" }},
		{"--public-url", func(c *Config) { c.PublicURL = "example.com" }},
		{"--public-url", func(c *Config) { c.PublicURL = "https://example.com/warren" }},
		{"--public-url", func(c *Config) { c.PublicURL = "https://example.com:70000" }},
		{"together", func(c *Config) { c.TLSCertFile = "cert.pem" }},
		{"missing.pem", func(c *Config) { c.TLSCertFile, c.TLSKeyFile = "missing.pem", "missing.pem" }},
		{"HTTPS certificate", func(c *Config) { c.ExtraHosts = []string{"a b"} }},
		{"--default-tcp-access", func(c *Config) { c.DefaultTCPAccess = "everyone" }},
		{"--gateway-cert-lifetime", func(c *Config) { c.GatewayCertLifetime = 0 }},
	} {
		config := testConfig(t, new(clientv3.Client))
		tt.spoil(&config)
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("got %v, want an error about %s", err, tt.want)
		}
	}
}

func TestConfigIsNormalised(t *testing.T) {
	for _, tt := range []struct {
		public   string
		httpPort uint16
		want     string
	}{
		{"", 8080, "http://dev.example.com:8080"},
		{"", 0, "https://dev.example.com:8443"},
		{"HTTPS://Warren.Example.com./", 8080, "https://warren.example.com"},
		{"http://[2001:db8::1]", 8080, "http://[2001:db8::1]"},
	} {
		config := testConfig(t, new(clientv3.Client))
		config.Domain, config.PublicURL, config.HTTPPort = "Dev.Example.com.", tt.public, tt.httpPort
		settings, err := config.check()
		must.Do(t, err)
		if settings.Domain != "dev.example.com" || settings.PublicURL.String() != tt.want {
			t.Errorf("%+v: got %s and %s", tt, settings.Domain, settings.PublicURL)
		}
	}
}

// FuzzConfig checks that the normal form of an accepted value stands for itself.
func FuzzConfig(f *testing.F) {
	for _, seed := range []string{"2000-2999", "22", "https://Example.com:8443/", "http://[::1]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if first, last, err := parsePortRange(text); err == nil && (first == 0 || first > last) {
			t.Errorf("%q is the range %d-%d", text, first, last)
		}
		if u, err := parsePublicURL(text); err == nil {
			if again, err := parsePublicURL(u.String()); err != nil || *again != *u {
				t.Errorf("%q is %v, which is %v, %v", text, u, again, err)
			}
		}
	})
}
