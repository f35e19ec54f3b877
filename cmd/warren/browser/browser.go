// Package browser opens web addresses in the user's browser.
package browser

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// launchTimeout is how long to wait for a browser to fail. A browser that was not
// running yet does not exit until the user closes it.
const launchTimeout = time.Second

var errNoBrowser = errors.New("this machine has no browser")

// Open shows an http or https URL.
func Open(address string) error {
	// The server chose the address, and these programs also open files and start applications.
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return fmt.Errorf("%q is not a web address", address)
	}
	err = errNoBrowser
	for _, words := range commandLines(runtime.GOOS, os.Getenv, u.String()) {
		if err = launch(words); err == nil {
			break
		}
	}
	return err
}

// commandLines returns the commands to try. BROWSER is a list of commands, like
// PATH, in which %s may stand for the address.
func commandLines(system string, getenv func(string) string, address string) (commands [][]string) {
	for _, entry := range filepath.SplitList(getenv("BROWSER")) {
		words := strings.Fields(entry)
		if _, err := exec.LookPath(entry); err == nil {
			words = []string{entry} // The entry is a path that may contain spaces.
		}
		if i := slices.IndexFunc(words, func(word string) bool { return strings.Contains(word, "%s") }); i > 0 {
			words[i] = strings.ReplaceAll(words[i], "%s", address)
			commands = append(commands, words)
		} else if len(words) > 0 {
			commands = append(commands, append(words, address))
		}
	}
	switch {
	case len(commands) > 0:
		return commands
	case system == "windows":
		return [][]string{{"rundll32", "url.dll,FileProtocolHandler", address}}
	case system == "darwin" && getenv("SSH_CONNECTION") == "":
		return [][]string{{"open", address}}
	case getenv("WSL_DISTRO_NAME") != "":
		return [][]string{{"wslview", address}, {"xdg-open", address}}
	case getenv("DISPLAY") != "" || getenv("WAYLAND_DISPLAY") != "":
		return [][]string{{"xdg-open", address}}
	}
	return nil
}

func launch(words []string) error {
	cmd := exec.Command(words[0], words[1:]...)
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err := <-ended:
		if err != nil {
			return fmt.Errorf("%s: %w", words[0], err)
		}
	case <-time.After(launchTimeout):
	}
	return nil
}
