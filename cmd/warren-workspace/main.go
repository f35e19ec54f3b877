//go:build linux

// Command warren-workspace runs inside a workload's container, where it serves SSH and carries out
// the workload's setup.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	_ "golang.org/x/crypto/x509roots/fallback" // Debian's and Ubuntu's images have neither Git nor certificates.

	"github.com/warren-rde/warren/agent/workspace"
	"github.com/warren-rde/warren/agent/workspace/daemon"
	"github.com/warren-rde/warren/agent/workspace/repo"
	"github.com/warren-rde/warren/internal/firewall"
	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/internal/version"
)

const usage = `Serve SSH and carry out the setup inside a workload's container.

Warren puts this program in the container and starts it, so only "clone" and "retry" are for people.

Usage:
  warren-workspace clone
        Try a failed clone again, with the ssh agent that this session has forwarded.
  warren-workspace retry
        Run the setup's failed command again, and go on from there.
  warren-workspace
        Run as the container's first process, with the setup in WARREN_SETUP.
  warren-workspace --detach [-- ENTRYPOINT...]
        Run in the background, unless that is so already. Then become ENTRYPOINT, or return.
  warren-workspace --detach --hook COMMAND...
        The same from a container's hook, which has a command of its own to run.
  warren-workspace --version
`

var errNoShell = errors.New("there is no shell here: either Warren is still reading the repository, or the image has no /bin/sh")

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "warren-workspace:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	is := func(verb string, count int) bool { return len(args) == 1+count && args[0] == verb }
	switch {
	case len(args) == 0 && os.Getenv(setup.ConfigVariable) != "":
		// The lock keeps --detach from starting a second process. This one runs in any case.
		if lock, err := daemon.Lock(program); err == nil {
			defer lock.Close()
		}
		return daemon.Supervise([]string{program, "serve", "main"})
	case is("--detach", 0):
		return detach(program, nil, false)
	case len(args) > 1 && args[0] == "--detach" && (args[1] == "--" || args[1] == "--hook"):
		return detach(program, args[2:], args[1] == "--hook")
	case is("clone", 0):
		return workspace.Clone(os.Stderr)
	case is("retry", 0):
		return workspace.Retry(os.Stderr)
	case is("--version", 0):
		fmt.Println("warren-workspace version", version.String())
	case is("--help", 0), is("-h", 0):
		fmt.Print(usage)

	// warrend runs this in a helper container.
	case len(args) > 0 && args[0] == firewall.Command:
		return firewall.Main(args[1:])

	// The program starts itself in these ways.
	case is("supervise", 0):
		daemon.KeepInherited()
		return daemon.Supervise([]string{program, "serve", "beside"})
	case is("serve", 1):
		return serve(program, args[1] == "beside")
	case is("credential", 3):
		return repo.Credential(args[1], args[2], args[3], os.Stdin, os.Stdout)

	// In an image that has no shell, sessions get this program as theirs.
	case is("-c", 1) && strings.TrimSpace(args[1]) == program+" clone":
		return workspace.Clone(os.Stderr)
	case os.Getenv("SHELL") == program:
		return errNoShell
	default:
		return fmt.Errorf("these arguments are not understood\n\n%s", usage)
	}
	return nil
}

// detach starts the daemon. An entry point runs even if that fails, because the workload's other
// services do not need it.
func detach(program string, entrypoint []string, inHook bool) error {
	lock, err := daemon.Lock(program)
	if err == nil {
		var log *os.File
		if len(entrypoint) > 0 && !inHook {
			log = os.Stdout
		} else if program == setup.Program { // Anywhere else, the first process is not a container's.
			log = daemon.ContainerLog()
		}
		err = daemon.Detach([]string{program, "supervise"}, lock, log)
		lock.Close()
	} else if errors.Is(err, daemon.ErrRunning) {
		err = nil
	}
	if len(entrypoint) == 0 {
		return err
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "warren-workspace: cannot start the SSH server:", err)
	}
	path, err := exec.LookPath(entrypoint[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return err
	}
	return fmt.Errorf("running %s: %w", path, syscall.Exec(path, entrypoint, os.Environ()))
}

func serve(program string, beside bool) error {
	config := workspace.Config{Program: program, Environ: os.Environ(), Beside: beside, Scratch: daemon.Scratch(), Log: os.Stdout}
	if text := os.Getenv(setup.ConfigVariable); text != "" {
		if err := json.Unmarshal([]byte(text), &config.Setup); err != nil {
			return fmt.Errorf("reading %s: %w", setup.ConfigVariable, err)
		}
	}
	// With more threads, each message between goroutines wakes another, which delays a keystroke.
	if config.Setup == nil || !config.Setup.Inspect {
		runtime.GOMAXPROCS(1)
	}
	// A log that has been closed must not end the sessions.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	return workspace.Run(ctx, config)
}
