//go:build linux

package repo

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/go-git/go-git/v5/config"
)

// gitProgram clones with the image's Git.
type gitProgram struct {
	source Source
	output io.Writer
}

func (g gitProgram) clone(ctx context.Context, dir string) error {
	args := []string{"-c", "advice.detachedHead=false", "clone", "--progress"}
	if g.source.Ref != "" {
		args = append(args, "--branch="+g.source.Ref)
	}
	if g.source.Shallow {
		args = append(args, "--depth=1")
	}
	return g.run(ctx, dir, append(args, "--", g.source.URL, ".")...)
}

func (g gitProgram) submodules(ctx context.Context, dir string) error {
	update := []string{"--literal-pathspecs", "submodule", "update", "--init", "--recursive", "--force", "--"}
	err := g.run(ctx, dir, update...)
	if err == nil {
		return nil
	}
	// If Git cannot clone one, it checks out none. Files then look as if the user had deleted them.
	modules := config.NewModules()
	if text, _ := os.ReadFile(filepath.Join(dir, ".gitmodules")); modules.Unmarshal(text) == nil {
		for _, module := range modules.Submodules {
			if _, missing := os.Lstat(filepath.Join(dir, module.Path, ".git")); missing == nil {
				_ = g.run(ctx, dir, append(update, module.Path)...) // The first failure is reported.
			}
		}
	}
	return err
}

func (g gitProgram) run(ctx context.Context, dir string, args ...string) error {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, g.output, g.output
	// A credential cache, or ssh's ControlPersist, leaves a process that keeps the output open.
	cmd.WaitDelay = time.Second
	// A Git that outlived this process would write into the next attempt's directory.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	// The user's own settings come second, so they win. explain needs Git's messages in English.
	cmd.Env = []string{"GIT_HTTP_LOW_SPEED_LIMIT=1", "GIT_HTTP_LOW_SPEED_TIME=300"}
	for name, value := range g.source.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Env = append(cmd.Env, "LC_ALL=C", "GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL="+strings.Join(protocols, ":"))
	if g.source.Env["GIT_SSH_COMMAND"]+g.source.Env["GIT_SSH"] == "" {
		// OpenSSH would look in the home that /etc/passwd names, which may not be $HOME.
		cmd.Env = append(cmd.Env, "GIT_SSH_COMMAND=ssh -o BatchMode=yes -o ConnectTimeout=30 -o ServerAliveInterval=60 "+
			"-o StrictHostKeyChecking=accept-new -o "+quote(`UserKnownHostsFile="`+knownHostsFile(g.source.Env["HOME"])+`"`))
	}
	if err := cmd.Run(); err != nil && (cmd.ProcessState == nil || !cmd.ProcessState.Success()) {
		return err
	}
	return nil
}

// knownHostsFile returns the user's list of host keys, which it creates. Without a home that
// can be written, keys are not remembered.
func knownHostsFile(home string) string {
	if home == "" {
		return os.DevNull
	}
	_ = os.Mkdir(filepath.Join(home, ".ssh"), 0o700)
	file, err := os.OpenFile(filepath.Join(home, ".ssh", "known_hosts"), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return os.DevNull
	}
	defer file.Close()
	return file.Name()
}
