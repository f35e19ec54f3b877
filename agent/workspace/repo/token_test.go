//go:build linux

package repo

import (
	"net/url"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
)

func TestTokenFor(t *testing.T) {
	env := map[string]string{"GIT_TOKEN": "a", "GITHUB_TOKEN": "b", "GITLAB_TOKEN": "c"}
	for _, c := range []struct{ repo, request, want string }{
		{"https://Git.example:443/a", "https://git.example/b", "GIT_TOKEN"},
		{"git@git.example:a/b.git", "https://git.example/b", "GIT_TOKEN"},
		{"ssh://git@git.example:2222/a", "https://git.example/b", "GIT_TOKEN"},
		{"https://github.com/a", "https://github.com/b", "GIT_TOKEN"},
		{"https://git.example/a", "https://github.com/b", "GITHUB_TOKEN"},
		{"", "https://gitlab.com/b", "GITLAB_TOKEN"},
		{"https://git.example/a", "http://git.example/a", ""},
		{"https://git.example/a", "https://git.example:8443/a", ""},
		{"https://git.example/a", "https://github.com.example/a", ""},
	} {
		if got := tokenFor(tokens(c.repo, env), must.Get(url.Parse(c.request))(t)); got != c.want {
			t.Errorf("with the repository %s, %s gets %q, want %q", c.repo, c.request, got, c.want)
		}
	}
}

func TestCredential(t *testing.T) {
	t.Setenv("GIT_TOKEN", "token\n")
	t.Setenv("GIT_USERNAME", "ann")
	for host, want := range map[string]string{"git.example": "username=ann\npassword=token\n", "other.example": ""} {
		var answer strings.Builder
		must.Do(t, Credential("GIT_TOKEN", "https://git.example", "get", strings.NewReader("protocol=https\nhost="+host+"\n\n"), &answer))
		if answer.String() != want {
			t.Errorf("%s is answered %q, want %q", host, answer.String(), want)
		}
	}
}
