package hold

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync"
)

// runHeld runs the command as a child, as Windows cannot replace a process.
func runHeld(c client, program string, argv []string) (int, error) {
	// The console sends Ctrl-C to the command too, and it is the command's to handle.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)

	var keeper sync.WaitGroup
	defer keeper.Wait()
	ctx, ended := context.WithCancel(context.Background())
	defer ended()
	keeper.Go(func() { c.maintain(ctx, os.Stderr) })

	cmd := exec.Command(program, argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return statusCannotRun, fmt.Errorf("cannot run %q: %w", argv[0], err)
	}
	return cmd.ProcessState.ExitCode(), nil
}

func runKeeper(string) (isKeeper bool, err error) { return false, nil }

// checkPrivate relies on each user's having a temporary directory of their own.
func checkPrivate(dir string) error {
	_, err := os.Stat(dir)
	return err
}
