package workspaces

import (
	"strings"
	"testing"

	"github.com/warren-rde/warren/internal/restapi"
)

func TestRepositories(t *testing.T) {
	check := func(url string, patterns ...string) error {
		return (&template{Template: restapi.Template{Allow: restapi.Allow{Repositories: patterns}}}).checkRepo(url)
	}
	for _, url := range []string{shop, shop + ".git", "http://10.0.0.1:3000/a", "git://[fd00::1]/a", "git@example.com:a/b.git", "git@example.com:/srv/a", "ssh://git@example.com:2222/~a/b", "https://dev.example.com/My%20Team/_git/a"} {
		if err := check(url, "*"); err != nil {
			t.Errorf("%s: %v", url, err)
		}
	}
	for _, url := range []string{
		"/etc", "../a", "file:///etc", "ext::sh -c id", "fd::3", "--upload-pack=id", "ssh://-oProxyCommand=id/a", "git@-oProxyCommand=id:a", "git@example.com:-a",
		"https://hunter2@example.com/a", "ssh://git:hunter2@example.com/a", "https://example.com/a?token=hunter2", shop + "\n", shop + "/../../x", shop + "/%2E%2e/x", "https://example.com/$(id)",
	} {
		if err := check(url, "*"); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", url, err)
		}
	}
	for url, want := range map[string]bool{shop + ".git": true, "https://a.example.org/b/c": true, shop + "ping": false, "https://evil.test/.example.org/b": false} {
		if err := check(url, shop, "https://*.example.org/*"); (err == nil) != want {
			t.Errorf("%s: %v", url, err)
		}
	}
	for ref, want := range map[string]bool{"main": true, "feature/größe": true, "v1.2": true, "--force": false, "a b": false, "a:b": false, "a..b": false, "a\n": false} {
		if err := checkRef(ref); (err == nil) != want {
			t.Errorf("%q: %v", ref, err)
		}
	}
}

func TestImages(t *testing.T) {
	for _, c := range []struct{ patterns, image, want string }{
		{"", "debian", ""},
		{"*", "debian", "docker.io/library/debian:latest"},
		{"*", "0123456789ab", "docker.io/library/0123456789ab:latest"},
		{"*", strings.Repeat("a", 64), ""},
		{"*", "--privileged", ""},
		{"*", "ghcr.io/team/app:1", "ghcr.io/team/app:1"},
		{"*", "localhost/app", ""},
		{"*", "app.LOCALHOST/app", ""},
		{"*", "127.1/app", ""},
		{"*", "[::1]:5000/app", ""},
		{"*", "registry.example.com:5000/app", ""},
		{"*", "warren.invalid/built", ""},
		{"local*", "localhost:5000/app", ""},
		{"* localhost:5000/*", "localhost:5000/app:1", "localhost:5000/app:1"},
		{"* localhost:5000/team/*", "localhost:5000/app:1", ""},
		{"python", "python:3", "docker.io/library/python:3"},
		{"python:3.*", "python:2", ""},
		{"python*", "python.evil.test/app", ""},
		{"ghcr.io/team/*", "ghcr.io/other/app", ""},
	} {
		got, err := (&template{Template: restapi.Template{Allow: restapi.Allow{Images: strings.Fields(c.patterns)}}}).resolveImage(c.image)
		if got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%s under %q: got %q, %v", c.image, c.patterns, got, err)
		}
	}
}
