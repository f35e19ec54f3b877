// Package sshconfig tells OpenSSH how to reach workloads: the options for each, the
// key that it logs in with, and the block in the user's own configuration that
// includes them.
package sshconfig

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"unicode"
)

// Suffix ends the names that only Warren's hosts have.
const Suffix = ".warren"

// ConnectTimeout is how many seconds ssh waits for a workload to wake, whatever the user has set for other hosts.
const ConnectTimeout = 600

var (
	hostName  = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*$`)
	loginName = regexp.MustCompile(`^\w[\w.@-]*$`)
	plainWord = regexp.MustCompile(`^[\w@+=:,./-]+$`)
)

// A Host is one workload. Names and User may be any text from a server.
type Host struct {
	// Names are the host's aliases. The last is its full name.
	Names []string
	// User is the login name, or "" for ssh's own choice.
	User string
	// Proxy is the command that connects to it.
	Proxy []string
	// Identities are the paths of private keys.
	Identities []string
	// Untrusted is set for someone else's workload, which its owner may have shared unasked.
	Untrusted bool
	// BuiltIn is set if Warren itself serves SSH, which takes no key.
	BuiltIn bool
}

// Options returns lines for a configuration file, which also suit ssh's -o.
func (h Host) Options() ([]string, error) {
	for _, name := range h.Names {
		if !hostName.MatchString(name) {
			return nil, fmt.Errorf("%q cannot be the name of a host", name)
		}
	}
	proxy, err := commandLine(runtime.GOOS, h.Proxy)
	if err != nil {
		return nil, err
	}
	options := []string{
		"HostName " + h.Names[len(h.Names)-1],
		"ProxyCommand " + proxy,
		// TLS and the agent's token already authenticate the host: see docs/reference/client.md.
		"StrictHostKeyChecking no",
		"UserKnownHostsFile /dev/null",
		// Otherwise each connection would say that the host has been added to that file.
		"LogLevel ERROR",
		// The name is not a DNS name, and ssh must not turn it into one.
		"CanonicalizeHostname no",
		fmt.Sprint("ConnectTimeout ", ConnectTimeout),
		// The tunnel has heartbeats of its own. With its own, ssh would give up on a connection that
		// is being resumed, and would wake a frozen workload.
		"ServerAliveInterval 0",
	}
	if h.BuiltIn {
		h.Identities = nil
	}
	if h.Untrusted {
		options = append(options, "ForwardAgent no", "ForwardX11 no")
	}
	if h.User != "" {
		if !loginName.MatchString(h.User) {
			return nil, fmt.Errorf("%q cannot be a login name", h.User)
		}
		options = append(options, "User "+h.User)
	}
	for _, path := range h.Identities {
		if path, err = portableWord(runtime.GOOS, path); err != nil {
			return nil, err
		}
		options = append(options, `IdentityFile "`+strings.ReplaceAll(path, "%", "%%")+`"`)
	}
	return options, nil
}

const generatedHeader = "# \"warren config-ssh\" writes this file, and overwrites any change.\n"

func renderHosts(hosts []Host) ([]byte, error) {
	text := []byte(generatedHeader)
	for _, h := range hosts {
		options, err := h.Options()
		if err != nil {
			return nil, err
		}
		text = fmt.Appendf(text, "\nHost %s\n  %s\n", strings.Join(h.Names, " "), strings.Join(options, "\n  "))
	}
	return text, nil
}

// portableWord refuses a word that versions of OpenSSH read differently, or cannot read.
func portableWord(system, word string) (string, error) {
	if system == "windows" {
		word = strings.ReplaceAll(word, `\`, "/")
	}
	if strings.ContainsAny(word, `"\`) || strings.Contains(word, "${") || strings.ContainsFunc(word, unicode.IsControl) {
		return "", fmt.Errorf(`ssh cannot be given %q, which has ", \, ${ or a control character in it; use another path`, word)
	}
	return word, nil
}

// commandLine quotes a command for ssh, and for the shell that ssh passes it to.
func commandLine(system string, words []string) (string, error) {
	quoted := make([]string, len(words))
	for i, word := range words {
		word, err := portableWord(system, word)
		switch {
		case err != nil:
			return "", err
		case plainWord.MatchString(word):
		case system == "windows":
			word = `"` + word + `"`
		default:
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted[i] = strings.ReplaceAll(word, "%", "%%")
	}
	return strings.Join(quoted, " "), nil
}

var errNoRefresh = errors.New("ssh cannot run a command with such a path while it reads its configuration")

// renderRefresh has ssh run a command before it looks up a name that ends in Suffix.
// The name stays out of the command, because a Git submodule's URL can choose it.
func renderRefresh(system string, command []string) ([]byte, error) {
	line, err := commandLine(system, command)
	if err != nil {
		return nil, err
	}
	if strings.ContainsAny(line, `"\`) {
		return []byte(generatedHeader), errNoRefresh
	}
	return fmt.Appendf(nil, "%sMatch originalhost *%s exec \"%s\"\n", generatedHeader, Suffix, line), nil
}
