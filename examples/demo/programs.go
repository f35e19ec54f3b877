package main

import (
	"context"
	"encoding/json"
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
	// The user's own settings are meant for another installation, if any. Their choice of a runtime is about the machine.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "WARREN_") && !strings.HasPrefix(v, "WARREN_RUNTIME=")
	})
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

// A service is an entry of an RDEAgent's status.
type service struct {
	Name, URL string
	Port      int
}

// services returns the services of an RDEAgent, which must be in one of the phases.
func (p programs) services(ctx context.Context, name string, phases ...string) ([]service, error) {
	out, err := p.warren(ctx, "get", name, "-o", "json")
	if err != nil {
		return nil, err
	}
	var agent struct {
		Status struct {
			Phase    string
			Services []service
		}
	}
	if err := json.Unmarshal([]byte(out), &agent); err != nil {
		return nil, err
	}
	if !slices.Contains(phases, agent.Status.Phase) || len(agent.Status.Services) == 0 {
		return nil, fmt.Errorf("the workload %s is not %s:\n%s", name, strings.Join(phases, " or "), out)
	}
	return agent.Status.Services, nil
}

// start runs a server until stop is called. If it ends sooner, it calls failed.
func (p programs) start(failed func(error), env []string, name string, args ...string) (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	cmd := p.command(ctx, name, args...)
	cmd.Env = slices.Concat(cmd.Env, env, []string{"WARREN_LOG_LEVEL=warn", "WARREN_AUDIT_LOG=" + os.DevNull})
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, fmt.Errorf("%w; `make build` puts it there", err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = cmd.Wait() // ProcessState says how it ended.
		if ctx.Err() == nil {
			failed(fmt.Errorf("%s stopped: %v", name, cmd.ProcessState))
		}
	}()
	return func() {
		cancel()
		<-done
	}, nil
}
