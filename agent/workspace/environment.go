//go:build linux

package workspace

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/warren-rde/warren/agent/shell"
	"github.com/warren-rde/warren/agent/workspace/account"
	"github.com/warren-rde/warren/agent/workspace/home"
	"github.com/warren-rde/warren/agent/workspace/repo"
	"github.com/warren-rde/warren/internal/setup"
)

const (
	// pathVariable has the PATH that a session began with.
	pathVariable = "WARREN_PATH"
	defaultPath  = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

	// secretsWait is how long after the start a session waits for secrets that have not arrived.
	secretsWait = 10 * time.Second
	// probeTimeout bounds the user's shell while it reads its start-up files.
	probeTimeout = 10 * time.Second
)

func toMap(environ []string) map[string]string {
	env := map[string]string{}
	for _, variable := range environ {
		if name, value, ok := strings.Cut(variable, "="); ok && name != "" {
			env[name] = value
		}
	}
	return env
}

// toList leaves out what no process could be given.
func toList(env map[string]string) []string {
	environ := []string{}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if name != "" && !strings.Contains(name, "=") && !strings.Contains(name+env[name], "\x00") {
			environ = append(environ, name+"="+env[name])
		}
	}
	return environ
}

// userEnv returns the container's environment for a user, whose home is homeDir if that is set.
func userEnv(container map[string]string, user account.User, homeDir string) map[string]string {
	env := maps.Clone(container)
	for _, name := range []string{setup.ConfigVariable, setup.MetadataVariable, setup.UserVariable, "PWD"} {
		delete(env, name)
	}
	if int(user.UID) != os.Getuid() { // The runtime has set these for the user that this process began as.
		env["HOME"], env["USER"], env["LOGNAME"] = "", "", ""
	}
	env["HOME"] = cmp.Or(homeDir, env["HOME"], user.Home, "/")
	env["USER"] = cmp.Or(env["USER"], user.String())
	env["LOGNAME"] = cmp.Or(env["LOGNAME"], user.String())
	env["PATH"] = cmp.Or(env["PATH"], defaultPath)

	// If the image's home does not lead to the new one, what the user installs must still be found.
	if homeDir != "" && len(user.Home) > 1 && !same(user.Home, homeDir) {
		var path []string
		for _, dir := range filepath.SplitList(env["PATH"]) {
			if rest, ok := strings.CutPrefix(dir, user.Home+"/"); ok {
				path = append(path, filepath.Join(homeDir, rest))
			}
			path = append(path, dir)
		}
		env["PATH"] = strings.Join(path, ":")
	}
	return env
}

// environment returns the variables of the user's sessions and commands as they are now.
func (w *workspace) environment() map[string]string {
	env, container := maps.Clone(w.baseEnv), w.container.Load()
	maps.Copy(env, container.Env)
	for _, name := range container.Unset {
		delete(env, name)
	}
	if secrets := w.secrets.Load(); secrets != nil {
		maps.Copy(env, *secrets)
	}
	if w.home != "" {
		env["HOME"] = w.home
	}
	// Warren's own image has no shell, and a session there must still be able to run "clone".
	env["SHELL"] = cmp.Or(firstProgram(env["SHELL"], w.user.Shell, "/bin/bash", "/bin/sh"), w.config.Program)
	env[pathVariable] = env["PATH"]
	if w.config.Setup == nil {
		return env
	}
	env[cloneSocketVariable] = w.cloneSocket
	repo.UseTokens(env, w.config.Program, w.spec.Repo)
	if uid, exists := home.OwnerOf(w.spec.CloneDir()); w.spec.Repo != "" && exists && uid != w.user.UID {
		repo.Configure(env, "safe.directory", w.spec.CloneDir())
	}
	return env
}

func firstProgram(shells ...string) string {
	for _, candidate := range shells {
		if path, err := exec.LookPath(candidate); err == nil && filepath.Base(path) != "nologin" && filepath.Base(path) != "false" {
			return path
		}
	}
	return ""
}

// workDir is where shells and commands start.
func (w *workspace) workDir() string {
	dirs := []string{w.container.Load().Folder}
	if w.spec.Repo != "" {
		dirs = append(dirs, w.spec.CloneDir())
	}
	if w.imageDir != "/" {
		dirs = append(dirs, w.imageDir)
	}
	for _, dir := range append(dirs, w.baseEnv["HOME"]) {
		if dir != "" && isDir(dir+"/.") {
			return dir
		}
	}
	return "/"
}

func (w *workspace) sessionEnvironment(ctx context.Context) (shell.Environment, error) {
	select {
	case <-w.secretsKnown:
	case <-time.After(secretsWait - time.Since(w.began)): // The user's files must not be out of reach while the control plane is.
	case <-ctx.Done():
		return shell.Environment{}, ctx.Err()
	}
	return shell.Environment{Variables: toList(w.environment()), Dir: w.workDir(), Greeting: w.greeting()}, nil
}

// probedEnvironment adds what the user's shell sets in its start-up files, as userEnvProbe asks. Tools
// such as nvm are found in no other way.
func (w *workspace) probedEnvironment(ctx context.Context) map[string]string {
	env, probe := w.environment(), w.container.Load().EnvProbe
	if probe == "none" || env["SHELL"] == w.config.Program {
		return env
	}
	flags := cmp.Or(map[string]string{"loginShell": "-lc", "interactiveShell": "-ic"}[probe], "-lic")
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	marker := rand.Text()
	cmd := exec.CommandContext(ctx, env["SHELL"], flags, "echo "+marker+"; cat /proc/self/environ; echo "+marker)
	cmd.Env, cmd.Dir, cmd.WaitDelay = toList(env), w.workDir(), 100*time.Millisecond
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	out := &firstBytes{limit: 4 << 20}
	cmd.Stdout = out
	_ = cmd.Run() // The markers tell whether it worked.
	parts := bytes.Split(out.data, []byte(marker+"\n"))
	if len(parts) < 3 || len(parts[1]) == 0 {
		w.log.Printf("%s %s did not show its environment, so commands run without what its start-up files set", env["SHELL"], flags)
		return env
	}
	probed := toMap(strings.Split(string(parts[1]), "\x00"))
	for _, name := range []string{"PWD", "OLDPWD", "SHLVL", "_"} {
		delete(probed, name)
	}
	probed["PATH"] = mergePaths(probed["PATH"], env["PATH"])
	maps.Copy(env, probed)
	return env
}

// mergePaths puts what a shell has added before the container's PATH, which the shell may have dropped.
func mergePaths(probed, container string) string {
	if strings.Contains(":"+probed+":", ":"+container+":") {
		return probed
	}
	// The directories that /etc/profile sets must not hide the image's tools, so they come last.
	system, kept := filepath.SplitList(defaultPath), filepath.SplitList(container)
	var first, last []string
	for _, dir := range filepath.SplitList(probed) {
		switch {
		case slices.Contains(kept, dir):
		case slices.Contains(system, dir):
			last = append(last, dir)
		default:
			first = append(first, dir)
		}
	}
	return strings.Join(slices.Concat(first, kept, last), ":")
}

// firstBytes keeps the start of what is written to it.
type firstBytes struct {
	data  []byte
	limit int
}

func (b *firstBytes) Write(p []byte) (int, error) {
	b.data = append(b.data, p[:min(len(p), b.limit-len(b.data))]...)
	return len(p), nil
}
