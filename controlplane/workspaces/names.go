package workspaces

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/warren-rde/warren/controlplane/allowlist"
)

const (
	gitUser = `\w[\w.-]*@`
	gitHost = `([A-Za-z0-9][\w.-]*|\[[0-9A-Fa-f:]+\])`
	gitPath = `[\w.~%+][\w.~%+@/-]*`
)

var (
	// gitURL leaves out Git's other transports, which read files and run commands, and any part that could pass for an option.
	gitURL = regexp.MustCompile(`^(((https?|git)://|ssh://(` + gitUser + `)?)` + gitHost + `(:\d{1,5})?/|` + gitUser + gitHost + `:/?)` + gitPath + `$`)
	// withCredentials also matches a user alone before an HTTP host, which is how tokens are written.
	withCredentials = regexp.MustCompile(`(?i)^(https?://[^/]*|\w+://[^/]*:[^/]*)@`)
	// leavesPath matches what would lead a server out of the path that a pattern allows.
	leavesPath = regexp.MustCompile(`(?i)[/:]\.\.?(/|$)|%(2e|2f|5c|25|[01])`)
)

// checkGitURL never quotes the URL, which may have a password in it.
func checkGitURL(url string) error {
	switch {
	case withCredentials.MatchString(url):
		return errors.New(`must not have a user or password in it, where others could read them; keep a token with "warren secret set", and give it with --secret`)
	case !gitURL.MatchString(url) || leavesPath.MatchString(url):
		return errors.New("must be a URL such as https://git.example.com/team/shop, ssh://git@git.example.com/team/shop or git@git.example.com:team/shop")
	}
	return nil
}

func checkRef(ref string) error {
	unfit := func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(` ~^:?*[\`, r) }
	if strings.IndexAny(ref, "-+/.") == 0 || strings.ContainsFunc(ref, unfit) || strings.Contains(ref, "..") || strings.Contains(ref, "@{") {
		return errors.New("must be the name of a branch or a tag")
	}
	return nil
}

func (t *template) checkRepo(url string) error {
	if err := checkGitURL(url); err != nil {
		return err
	}
	allowed := t.Allow.Repositories
	if len(allowed) == 0 {
		return errors.New("the template takes no repository")
	}
	fits := func(pattern string) bool {
		return allowlist.Matches(pattern, url) || allowlist.Matches(pattern, strings.TrimSuffix(url, ".git"))
	}
	if !slices.ContainsFunc(allowed, fits) {
		return fmt.Errorf("the template allows only the repositories %s", strings.Join(allowed, ", "))
	}
	return nil
}

// resolveImage returns the full name of an image that the template allows.
func (t *template) resolveImage(image string) (string, error) {
	return allowlist.Image(t.Allow.Images, image)
}
