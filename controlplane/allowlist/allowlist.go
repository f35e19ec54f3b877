// Package allowlist holds the names of repositories and images to the patterns in a template's allow.
package allowlist

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// Matches reports whether a name fits a pattern. A * at the pattern's end stands for any text. Elsewhere it
// stops at the end of a host or a folder, so that https://*.example.com/* admits no other host.
func Matches(pattern, name string) bool {
	pattern, isPrefix := strings.CutSuffix(pattern, "*")
	expression := "^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `[^/:]*`)
	if !isPrefix {
		expression += "$"
	}
	matched, _ := regexp.MatchString(expression, name) // All else was quoted.
	return matched
}

// ErrNoImages is for a template whose own image is the only one.
var ErrNoImages = errors.New("the template allows no image but its own")

// Image returns the full name of an image that one of the patterns allows. An engine could take a
// short name for the ID of any image that it has.
func Image(patterns []string, image string) (string, error) {
	if len(patterns) == 0 {
		return "", ErrNoImages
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
	fitting := slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool {
		isShort := pattern != "*" && !strings.Contains(pattern, "/") // It would otherwise match the start of a host.
		return isShort && registry != "docker.io" || !slices.ContainsFunc(names, func(name string) bool { return Matches(pattern, name) })
	})
	switch {
	case len(fitting) == 0:
		return "", fmt.Errorf("the template does not allow %s, but only the images %s", full, strings.Join(patterns, ", "))
	case !isPublicRegistry(registry) && !slices.ContainsFunc(fitting, func(pattern string) bool { return strings.HasPrefix(pattern, registry+"/") }):
		return "", fmt.Errorf("the registry %s may be private to the server, so the template must name it; an administrator can add %q to its allow.images", registry, registry+"/*")
	}
	return full, nil
}

// publicHost matches a name in the public DNS, without a port.
var publicHost = regexp.MustCompile(`^([a-z0-9-]+\.)+[a-z]{2,}$`)

// isPublicRegistry is false for a host that may be the server's own, or under which an engine keeps what it has built.
func isPublicRegistry(host string) bool {
	host = strings.ToLower(host)
	private := []string{"localhost", "localdomain", "local", "internal", "invalid", "svc"}
	return publicHost.MatchString(host) && !slices.Contains(private, host[strings.LastIndex(host, ".")+1:])
}
