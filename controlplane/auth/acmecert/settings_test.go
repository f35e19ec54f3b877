package acmecert

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/caddyserver/certmagic"
)

// Check only looks at values, so no CA that is named here is asked anything.
func TestCheck(t *testing.T) {
	const private, staging = "https://ca.internal/directory", certmagic.LetsEncryptStagingCA
	for _, tt := range []struct {
		directory, domain, publicURL string
		port                         uint16
		want                         string
	}{
		{DefaultDirectory, "dev.example.com", "https://dev.example.com", 443, ""},
		{DefaultDirectory, "dev.example.com", "https://warren.example.com", 8443, ""},
		{DefaultDirectory, "dev.example.com", "https://warren.example.com:443", 8443, ""},
		{DefaultDirectory, "dev.example.com", "https://dev.example.com:8443", 8443, "on port 443, but --https-port is 8443"},
		{staging, "dev.example.com", "https://dev.example.com:8443", 8443, "on port 443"},
		{DefaultDirectory, "dev.internal", "https://warren.example.com", 443, "needs a --domain"},
		{DefaultDirectory, "dev.example.com", "https://warren.local", 443, "needs a host name"},
		{private, "dev.internal", "https://dev.internal:8443", 8443, ""},
		{private, "ws.localhost", "https://dev.internal", 443, "needs a --domain"},
		{private, "dev.internal", "https://[2001:db8::1]", 443, "needs a host name"},
		{"ca.internal", "dev.internal", "https://dev.internal", 443, "must be an https URL"},
		{"", "dev.internal", "https://dev.internal", 443, "must be an https URL"},
	} {
		public, err := url.Parse(tt.publicURL)
		if err != nil {
			t.Fatal(err)
		}
		err = Settings{Email: "ops@example.com", Directory: tt.directory}.Check(Site{Domain: tt.domain, PublicURL: public, HTTPSPort: tt.port})
		if (err == nil) != (tt.want == "") || !strings.Contains(fmt.Sprint(err), tt.want) {
			t.Errorf("%+v: got %v", tt, err)
		}
	}
}

func TestRootsMustBePEM(t *testing.T) {
	if _, err := (Settings{CAFile: "settings.go"}).roots(); !strings.Contains(fmt.Sprint(err), "holds no PEM certificate") {
		t.Errorf("got %v", err)
	}
}
