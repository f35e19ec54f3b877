package workspaces

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/distribution/reference"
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
	// publicHost matches a name in the public DNS, without a port.
	publicHost = regexp.MustCompile(`^([a-z0-9-]+\.)+[a-z]{2,}$`)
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

// matches reports whether a name fits a pattern. A * at the pattern's end stands for any text. Elsewhere it
// stops at the end of a host or a folder, so that https://*.example.com/* admits no other host.
func matches(pattern, name string) bool {
	pattern, isPrefix := strings.CutSuffix(pattern, "*")
	expression := "^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `[^/:]*`)
	if !isPrefix {
		expression += "$"
	}
	matched, _ := regexp.MatchString(expression, name) // All else was quoted.
	return matched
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
		return matches(pattern, url) || matches(pattern, strings.TrimSuffix(url, ".git"))
	}
	if !slices.ContainsFunc(allowed, fits) {
		return fmt.Errorf("the template allows only the repositories %s", strings.Join(allowed, ", "))
	}
	return nil
}

// errNoImages is for a template whose own image is the only one.
var errNoImages = errors.New("the template allows no image but its own")

// resolveImage returns the full name of an image that the template allows. An engine could take a
// short name for the ID of any image that it has.
func (t *template) resolveImage(image string) (string, error) {
	if len(t.Allow.Images) == 0 {
		return "", errNoImages
	}
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return "", fmt.Errorf("%.200q is not the name of an image, such as python:3.13 or ghcr.io/team/tools:1", image)
	}
	registry, full := reference.Domain(named), reference.TagNameOnly(named).String()
	names := []string{full, named.Name()}
	if registry == "docker.io" {
		names = append(names, reference.FamiliarString(named), reference.FamiliarName(named))
	}
	fitting := slices.DeleteFunc(slices.Clone(t.Allow.Images), func(pattern string) bool {
		isShort := pattern != "*" && !strings.Contains(pattern, "/") // It would otherwise match the start of a host.
		return isShort && registry != "docker.io" || !slices.ContainsFunc(names, func(name string) bool { return matches(pattern, name) })
	})
	switch {
	case len(fitting) == 0:
		return "", fmt.Errorf("the template does not allow %s, but only the images %s", full, strings.Join(t.Allow.Images, ", "))
	case !isPublicRegistry(registry) && !slices.ContainsFunc(fitting, func(pattern string) bool { return strings.HasPrefix(pattern, registry+"/") }):
		return "", fmt.Errorf("the registry %s may be private to the server, so the template must name it; an administrator can add %q to its allow.images", registry, registry+"/*")
	}
	return full, nil
}

// isPublicRegistry is false for a host that may be the server's own, or under which an engine keeps what it has built.
func isPublicRegistry(host string) bool {
	host = strings.ToLower(host)
	private := []string{"localhost", "localdomain", "local", "internal", "invalid", "svc"}
	return publicHost.MatchString(host) && !slices.Contains(private, host[strings.LastIndex(host, ".")+1:])
}
