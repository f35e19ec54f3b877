//go:build unix

package hold

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// keeperVariable tells a copy of this program to keep the hold that it has
// inherited. It holds the number of forks to go, the command's PID and the socket.
const (
	keeperVariable = "WARREN_HOLD_KEEPER"
	keeperFormat   = "%d %d %q"
)

// runHeld replaces this process with the command, so that signals, job control and the exit status
// need no passing on. Another process, the keeper, keeps the hold until the command ends. The
// command cannot keep it itself: it would not reconnect, and any daemon that it started would
// inherit the hold.
func runHeld(c client, program string, argv []string) (int, error) {
	file, err := c.conn.(*net.UnixConn).File()
	if err != nil {
		return StatusFailed, err
	}
	defer file.Close()
	// The keeper forks twice, so that the command does not get a child that it knows nothing of.
	keeper, err := startKeeper(1, os.Getpid(), c.socket, file)
	if err == nil {
		err = keeper.Wait()
	}
	if err != nil {
		return StatusFailed, fmt.Errorf("%s was not run: starting the process that keeps the hold: %w", c.name, err)
	}
	err = syscall.Exec(program, argv, os.Environ())
	if errors.Is(err, syscall.ENOEXEC) { // A script without #!, which a shell would run.
		_ = syscall.Exec("/bin/sh", append([]string{"sh", program}, argv[1:]...), os.Environ())
	}
	return statusCannotRun, fmt.Errorf("cannot run %q: %w", argv[0], err)
}

func startKeeper(forks, pid int, socket string, conn *os.File) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), keeperVariable+"="+fmt.Sprintf(keeperFormat, forks, pid, socket))
	cmd.Stderr = os.Stderr
	cmd.ExtraFiles = []*os.File{conn}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // The command may survive a Ctrl-C or a hangup.
	return cmd, cmd.Start()
}

// runKeeper does the keeper's work, if this process is one.
func runKeeper(name string) (isKeeper bool, err error) {
	value := os.Getenv(keeperVariable)
	if value == "" {
		return false, nil
	}
	c := client{name: name}
	var forks, pid int
	if _, err := fmt.Sscanf(value, keeperFormat, &forks, &pid, &c.socket); err != nil {
		return true, errors.New(keeperVariable + " is for warren-agent's own use: unset it")
	}
	file := os.NewFile(3, "hold")
	if forks > 0 {
		_, err := startKeeper(forks-1, pid, c.socket, file)
		return true, err
	}
	if c.conn, err = net.FileConn(file); err != nil {
		return true, err
	}
	file.Close()
	signal.Ignore(syscall.SIGPIPE) // Nobody may be left to read a warning.

	ctx, ended := context.WithCancel(context.Background())
	go func() {
		defer ended()
		if err := awaitExit(pid); err == nil || errors.Is(err, syscall.ESRCH) {
			return
		}
		// Polling takes a zombie for alive, and the command's parent may read this output to its
		// end before it reaps the command.
		os.Stderr.Close()
		for !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			time.Sleep(250 * time.Millisecond)
		}
	}()
	c.maintain(ctx, os.Stderr)
	return true, nil
}

// checkPrivate fails if another user could have put a socket in dir, or could
// reach one there.
func checkPrivate(dir string) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() || info.Mode().Perm()&0o077 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
		return fmt.Errorf("%s is not a directory that only this user can use: remove it, or set TMPDIR", dir)
	}
	return nil
}
