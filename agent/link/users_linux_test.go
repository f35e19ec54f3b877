//go:build e2e

package link

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// dialAs connects and reports from a thread that has another user's ID.
func dialAs(t *testing.T, dir string, uid uintptr) (conn net.Conn) {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // It is never unlocked, so the thread ends with this goroutine.
		var err error
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 0, uid, 0); errno != 0 {
			err = errno
		} else {
			conn, err = net.Dial("unix", filepath.Join(dir, socketName))
		}
		done <- err
	}()
	must.Do(t, <-done)
	t.Cleanup(func() { conn.Close() })
	must.Do(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, _ = conn.Write(encode(toAgent{Report: &report{Terminals: int(uid)}}))
	return conn
}

func TestOtherUsers(t *testing.T) {
	if os.Geteuid() != 0 {
		rigtest.Missing(t, "only root can be other users")
	}
	dir := t.TempDir()
	must.Do(t, errors.Join(os.Chmod(dir, 0o755), os.Chmod(filepath.Dir(dir), 0o755))) //nolint:gosec // Other users must get in.
	expectRefusal := func(uid uintptr, words string) {
		t.Helper()
		got, _ := io.ReadAll(dialAs(t, dir, uid))
		if !strings.Contains(string(got), words) {
			t.Errorf("user %d got %q, want %q", uid, got, words)
		}
	}

	s, stop := startServer(t, dir, nil)
	dialAs(t, dir, 1000)
	awaitState(t, s, isUp)
	stop()
	s, stop = startServer(t, dir, nil)
	expectRefusal(1001, "belongs to user 1000")
	first := dialAs(t, dir, 1000)
	awaitState(t, s, isUp)
	must.Get(first.Write([]byte(`{"call":{"id":1,"user":1001}}` + "\n")))(t)
	reply := make([]byte, 200)
	rigtest.Expect(t, "whether only root can hand over", strings.Contains(string(reply[:must.Get(first.Read(reply))(t)]), "403"), true)

	// Root displaces the user, and then gives the link to another.
	root := newClient(dir, nil)
	stopRoot := run(t, root.Run)
	must.Get(io.ReadAll(first))(t)
	must.Do(t, root.HandOver(t.Context(), 1002))
	stopRoot()
	stop()
	s, _ = startServer(t, dir, nil)
	expectRefusal(1000, "belongs to user 1002")
	dialAs(t, dir, 1002)
	awaitState(t, s, func(s State) bool { return s.Terminals == 1002 })
}
