//go:build linux

// Package repo clones Git repositories, and sets Git up for the user. It uses the image's Git,
// or go-git if there is none.
package repo

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// protocols leave out those that run a command or read this machine's files.
var protocols = []string{"https", "http", "ssh", "git"}

var scpLike = regexp.MustCompile(`^(?:([^@/:]+)@)?(\[[0-9a-fA-F:.]+\]|[^@/:\[\]]+):([^:].*)$`)

// parseURL checks a repository's URL. It turns the form user@host:path into an ssh URL.
func parseURL(raw string) (*url.URL, error) {
	invalid := fmt.Errorf("%q is not the URL of a repository; write https://HOST/PATH or USER@HOST:PATH", Redact(raw))
	u, err := url.Parse(raw)
	if match := scpLike.FindStringSubmatch(raw); match != nil && !strings.Contains(raw, "://") {
		u, err = &url.URL{Scheme: "ssh", User: url.User(match[1]), Host: match[2], Path: match[3]}, nil
	}
	if err != nil || !slices.Contains(protocols, u.Scheme) || u.Hostname() == "" || strings.ContainsFunc(raw, unicode.IsControl) {
		return nil, invalid
	}
	// Git hands these on to ssh as arguments.
	if slices.ContainsFunc([]string{u.User.Username(), u.Host, u.Path}, func(part string) bool { return strings.HasPrefix(part, "-") }) {
		return nil, invalid
	}
	return u, nil
}

var userInfo = regexp.MustCompile(`^(https?://)[^/]*@`)

// Redact returns a URL without the name and password that it may have.
func Redact(raw string) string { return userInfo.ReplaceAllString(raw, "$1") }

// ErrNeedsKey says that a server wants an ssh key, and none that it accepts was at hand.
var ErrNeedsKey = errors.New("the server accepted no ssh key")

// explain turns the output of a failed clone, Git's or go-git's, into an error that says what to do.
func explain(source Source, u *url.URL, output string) error {
	has := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(output, phrase) })
	}
	switch {
	case has("not found in upstream", errNoRef.Error()):
		return fmt.Errorf("it has no branch or tag %q", source.Ref)
	case u.Scheme == "ssh" && has("Permission denied (", "unable to authenticate"):
		return ErrNeedsKey
	case has("Host key verification failed", "knownhosts: key"):
		return fmt.Errorf("the host key of %s is not the one in ~/.ssh/known_hosts; if it has really changed, remove it there", u.Host)
	case has("could not read Username", "could not read Password", "Authentication failed", "returned error: 403", "authentication required", "authorization failed"):
		if variable := tokenFor(source.tokens(), u); variable != "" {
			return fmt.Errorf("%s refused the token in %s; check the URL, and that the token may read the repository", u.Host, variable)
		}
		return fmt.Errorf(`%s wants a login, so the URL is wrong or the repository is private; for a private one, use its ssh URL, or run "warren secret set GIT_TOKEN" and create the workspace with --secret GIT_TOKEN`, u.Host)
	case has("' not found", "epository not found", "does not appear to be a git repository", "repository not exported"):
		return fmt.Errorf("%s has no such repository, or hides it from you; check the URL", u.Host)
	}
	return errors.New(cause(output))
}

// cause picks the line of a failed command's output that says most.
func cause(output string) string {
	lines := strings.FieldsFunc(output, func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range lines {
		for _, prefix := range []string{"ssh: ", "fatal: ", "error: "} {
			if rest, ok := strings.CutPrefix(line, prefix); ok {
				return rest
			}
		}
	}
	if len(lines) == 0 {
		return "Git failed, and printed nothing"
	}
	return lines[len(lines)-1]
}
