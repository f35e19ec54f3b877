package cli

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

// browserPatience is how long a browser gets to fail. One that was not running yet
// does not return until it is closed.
const browserPatience = time.Second

var errNoBrowser = errors.New("this machine has no browser")

// openBrowser shows an http or https URL. If it fails, the caller prints the URL.
func openBrowser(address string) error {
	// The server chose it, and these programs also open files and start applications.
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return fmt.Errorf("%q is not a web address", address)
	}
	err = errNoBrowser
	for _, words := range browsers(runtime.GOOS, os.Getenv, u.String()) {
		if err = launch(words); err == nil {
			break
		}
	}
	return err
}

// browsers returns the command lines to try. BROWSER is a list of commands, like
// PATH, in which %s may stand for the address.
func browsers(system string, getenv func(string) string, address string) (commands [][]string) {
	for _, entry := range filepath.SplitList(getenv("BROWSER")) {
		words := strings.Fields(entry)
		if _, err := exec.LookPath(entry); err == nil {
			words = []string{entry} // A path with spaces.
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
	case <-time.After(browserPatience):
	}
	return nil
}
