//go:build linux

package repo

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
)

// A token is a variable that has the password for one origin, such as https://github.com.
type token struct{ variable, origin string }

// tokens lists the tokens that are set, the preferred one first. GIT_TOKEN belongs to the host of
// the workspace's repository.
func tokens(repoURL string, env map[string]string) (set []token) {
	all := []token{{"GH_TOKEN", "https://github.com"}, {"GITHUB_TOKEN", "https://github.com"}, {"GITLAB_TOKEN", "https://gitlab.com"}}
	if u, err := parseURL(repoURL); err == nil {
		if u.Scheme != "http" && u.Scheme != "https" {
			u = &url.URL{Scheme: "https", Host: strings.TrimSuffix(u.Host, ":"+u.Port())}
		}
		all = append([]token{{"GIT_TOKEN", origin(u)}}, all...)
	}
	for _, t := range all {
		if env[t.variable] != "" {
			set = append(set, t)
		}
	}
	return set
}

func origin(u *url.URL) string {
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
}

// tokenFor returns the variable that has the password for u, if there is one.
func tokenFor(tokens []token, u *url.URL) string {
	for _, t := range tokens {
		if t.origin == origin(u) {
			return t.variable
		}
	}
	return ""
}

// login returns the name and password that a variable stands for.
func login(variable string, getenv func(string) string) (name, password string) {
	if variable == "GIT_TOKEN" {
		name = strings.TrimSpace(getenv("GIT_USERNAME"))
	}
	// GitHub needs this name for an app's token. Most other tokens work with any name.
	name = cmp.Or(name, "x-access-token")
	if variable == "GITLAB_TOKEN" {
		name = "oauth2"
	}
	return name, strings.TrimSpace(getenv(variable))
}

// UseTokens makes every Git that has the environment env ask "program credential" for the
// passwords that are in env. Nothing is written to disk, and submodules inherit the setting.
func UseTokens(env map[string]string, program, repoURL string) {
	done := map[string]bool{}
	for _, t := range tokens(repoURL, env) {
		if done[t.origin] {
			continue
		}
		done[t.origin] = true
		// The empty value drops the user's own helpers for this host, or "store" would save the token.
		key := "credential." + t.origin + ".helper"
		Configure(env, key, "")
		Configure(env, key, "!"+quote(program)+" credential "+t.variable+" "+quote(t.origin))
	}
}

// Configure adds a setting for every Git that has the environment env.
func Configure(env map[string]string, key, value string) {
	const variable = "GIT_CONFIG_PARAMETERS" // GIT_CONFIG_COUNT is too new for many images.
	env[variable] = strings.TrimSpace(env[variable] + " " + quote(key+"="+value))
}

// quote makes text one word for a shell.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Credential is a Git credential helper. It answers a request for one origin with the token in a variable.
func Credential(variable, forOrigin, action string, request io.Reader, answer io.Writer) error {
	var u url.URL
	for lines := bufio.NewScanner(request); lines.Scan() && lines.Text() != ""; {
		switch key, value, _ := strings.Cut(lines.Text(), "="); key {
		case "protocol":
			u.Scheme = value
		case "host":
			u.Host = value
		}
	}
	name, password := login(variable, os.Getenv)
	if action != "get" || origin(&u) != forOrigin || password == "" {
		return nil
	}
	if strings.ContainsAny(name+password, "\r\n") {
		return fmt.Errorf("%s has several lines, so it is not a token", variable)
	}
	_, err := fmt.Fprintf(answer, "username=%s\npassword=%s\n", name, password)
	return err
}
