package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// programs runs Warren's programs from one directory.
type programs struct {
	bin    string
	config string
}

func (p programs) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(p.bin, name), args...)
	// The user's own settings are meant for another installation, if any.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WARREN_") })
	cmd.SysProcAttr = childAttributes()
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 15 * time.Second
	return cmd
}

// warren runs the CLI and returns its output.
func (p programs) warren(ctx context.Context, args ...string) (string, error) {
	cmd := p.command(ctx, "warren", args...)
	cmd.Env = append(cmd.Env, "WARREN_CONFIG="+p.config)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("warren %s: %w\n%s", strings.Join(args, " "), err, stderr.String())
	}
	return strings.TrimSpace(string(out)), nil
}

// start runs a server until stop is called. If it ends sooner, it calls failed.
func (p programs) start(failed func(error), env []string, name string, args ...string) (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	cmd := p.command(ctx, name, append(args, "--log-level", "warn")...)
	cmd.Env = append(cmd.Env, env...)
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, fmt.Errorf("%w; `make build` puts it there", err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if _ = cmd.Wait(); ctx.Err() == nil {
			failed(fmt.Errorf("%s stopped: %v", name, cmd.ProcessState))
		}
	}()
	return func() {
		cancel()
		<-done
	}, nil
}
