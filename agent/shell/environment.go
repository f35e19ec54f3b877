package shell

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// lookup returns a variable's value, or "".
func (e Environment) lookup(name string) string {
	for _, variable := range slices.Backward(e.Variables) {
		// Windows ignores case in names, and calls PATH Path.
		if key, value, _ := strings.Cut(variable, "="); key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// transferDir is where relative paths of file transfers start.
func (e Environment) transferDir() string { return firstDir(e.lookup("HOME"), e.Dir) }

// complete adds what the client asked for, and what programs expect of a login.
func (s *session) complete(env Environment) Environment {
	// These describe how the server itself was started.
	env.Variables = slices.DeleteFunc(slices.Clone(env.Variables), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains([]string{"SSH_TTY", "SHLVL", "PWD", "OLDPWD", "TMUX", "TMUX_PANE"}, name)
	})
	set := func(name, value string) {
		if value != "" {
			env.Variables = append(env.Variables, name+"="+value)
		}
	}
	user := currentAccount()
	set("HOME", cmp.Or(env.lookup("HOME"), user.home, env.lookup("USERPROFILE"), "/"))
	set("USER", cmp.Or(env.lookup("USER"), user.name, env.lookup("USERNAME"), strconv.Itoa(os.Getuid())))
	set("LOGNAME", cmp.Or(env.lookup("LOGNAME"), env.lookup("USER")))
	set("PATH", cmp.Or(env.lookup("PATH"), "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"))

	// Clients send their locale unasked. An image that has chosen one seldom has any other.
	ownLocale := env.lookup("LANG")+env.lookup("LC_ALL") != ""
	for _, variable := range s.variables {
		if !ownLocale || !strings.HasPrefix(variable, "LANG=") && !strings.HasPrefix(variable, "LC_") {
			env.Variables = append(env.Variables, variable)
		}
	}
	set("SHELL", firstShell(env.lookup("SHELL"), user.shell, "/bin/bash", "/bin/sh"))
	// Programs look at these to learn that they run remotely. The client's address is not known here.
	set("SSH_CLIENT", "127.0.0.1 0 22")
	set("SSH_CONNECTION", "127.0.0.1 0 127.0.0.1 22")
	set("SSH_AUTH_SOCK", s.authSock)
	if s.terminal != nil {
		set("SSH_TTY", s.terminal.name())
		set("TERM", s.term)
	}
	env.Dir = firstDir(env.Dir, env.lookup("HOME"))
	return env
}

// An account is a line of /etc/passwd. Package os/user does not give the shell.
type account struct{ name, home, shell string }

// currentAccount is empty if the user has no entry.
func currentAccount() account {
	passwd, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(passwd)) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) == 7 && fields[2] == strconv.Itoa(os.Getuid()) {
			return account{name: fields[0], home: fields[5], shell: fields[6]}
		}
	}
	return account{}
}

// firstShell skips the shells that are missing, and those that only refuse a login.
func firstShell(candidates ...string) string {
	for _, shell := range candidates {
		if path, err := exec.LookPath(shell); err == nil && filepath.Base(path) != "nologin" && filepath.Base(path) != "false" {
			return path
		}
	}
	return ""
}

// firstDir returns the first directory that this user can enter.
func firstDir(candidates ...string) string {
	for _, dir := range candidates {
		if _, err := os.Stat(dir + "/."); err == nil && dir != "" {
			return dir
		}
	}
	return "/"
}

// isTransfer reports whether command is the far end of scp, rsync or git.
func isTransfer(command string) bool {
	program, rest, _ := strings.Cut(command, " ")
	switch filepath.Base(program) {
	case "scp":
		return strings.Contains(" "+rest, " -t ") || strings.Contains(" "+rest, " -f ")
	case "rsync":
		return strings.HasPrefix(rest, "--server ")
	case "git-upload-pack", "git-receive-pack", "git-upload-archive":
		return true
	}
	return false
}
