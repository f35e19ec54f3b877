package fdstore

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/test/must"
)

// test/systemd has the tests under a real systemd. These cover what is hard to bring about there.

var discard = slog.New(slog.DiscardHandler)

func listen(t *testing.T, network, address string) net.Listener {
	l := must.Get(net.Listen(network, address))(t)
	t.Cleanup(func() { l.Close() })
	return l
}

// inherit returns a copy of a socket, as systemd would pass it.
func inherit(t *testing.T, name string, socket any) (file *os.File) {
	must.Do(t, withDescriptor(socket.(syscall.Conn), func(fd int) error {
		duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		file = os.NewFile(uintptr(duplicate), name)
		return err
	}))
	t.Cleanup(func() { file.Close() })
	return file
}

func TestUnfitSockets(t *testing.T) {
	tcp := listen(t, "tcp", "127.0.0.1:0")
	udp := must.Get(net.ListenPacket("udp", "127.0.0.1:0"))(t)
	defer udp.Close()
	connection := must.Get(net.Dial("tcp", tcp.Addr().String()))(t)
	defer connection.Close()
	for name, test := range map[string]struct {
		sockets []any
		want    string
	}{
		"ListenDatagram": {[]any{udp}, "a.socket is not a listening TCP socket"},
		"Accept=yes":     {[]any{connection}, "Accept=no"},
		"a path":         {[]any{listen(t, "unix", filepath.Join(t.TempDir(), "s"))}, "ListenStream with a port"},
		"a port twice":   {[]any{tcp, tcp}, "sockets for both"},
	} {
		var files []*os.File
		for _, socket := range test.sockets {
			files = append(files, inherit(t, "a.socket", socket))
		}
		if _, err := newStore(discard, "", files); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func TestSocketThatWasShutDownIsDropped(t *testing.T) {
	old := listen(t, "tcp", "127.0.0.1:0")
	file := inherit(t, storedName, old)
	shutDown(old)
	s := must.Get(newStore(discard, "", []*os.File{file}))(t)
	if len(s.stored) != 0 {
		t.Error("the socket would be used again")
	}
}

func TestWithdrawFreesTheAddressAtOnce(t *testing.T) {
	held := listen(t, "tcp", "127.0.0.1:0") // This is systemd's copy.
	s := must.Get(newStore(discard, "", []*os.File{inherit(t, storedName, held)}))(t)
	l := must.Get(s.Listen(t.Context(), addressOf(held)))(t)
	ended := make(chan error)
	go func() {
		_, err := l.Accept()
		ended <- err
	}()
	l.Withdraw()
	must.Get(s.Listen(t.Context(), addressOf(held)))(t).Close()
	if err := <-ended; !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept returned %v", err)
	}
}

func TestUnixSocketMustStillBeAtItsPath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	old := listen(t, "unix", path)
	s := must.Get(newStore(discard, "", []*os.File{inherit(t, storedName+"-"+fileID(path), old)}))(t)
	defer s.Close()
	must.Do(t, os.Remove(path))
	must.Get(s.ListenUnix(path, func() (net.Listener, error) { return listen(t, "unix", path), nil }))(t)
	must.Get(net.Dial("unix", path))(t).Close()
}

func TestPortOpensWithoutSystemd(t *testing.T) {
	var log strings.Builder
	s := must.Get(newStore(slog.New(slog.NewTextHandler(&log, nil)), filepath.Join(t.TempDir(), "gone"), nil))(t)
	for range 2 {
		must.Get(s.Listen(t.Context(), netip.MustParseAddrPort("127.0.0.1:0")))(t).Close()
	}
	if strings.Count(log.String(), "cannot give systemd a socket") != 1 {
		t.Errorf("want one warning, got %q", log.String())
	}
}

func TestChildrenInheritNothing(t *testing.T) {
	const parentVariable = "FDSTORE_TEST_PARENT"
	if os.Getenv(parentVariable) != "" {
		s := must.Get(Open(discard))(t)
		defer s.Close()
		fmt.Printf("took %d and %d\n%s", len(s.stored), len(s.units), must.Get(exec.Command("sh", "-c", "env; ls -l /proc/self/fd/").Output())(t))
		return
	}
	cmd := exec.Command("sh", "-c", `LISTEN_PID=$$ exec "$0" -test.run="^$1\$"`, must.Get(os.Executable())(t), t.Name())
	cmd.Env = []string{parentVariable + "=1", "PATH=" + os.Getenv("PATH"), "LISTEN_FDS=2", "LISTEN_FDNAMES=stored:a.socket", "NOTIFY_SOCKET=" + filepath.Join(t.TempDir(), "notify")}
	cmd.ExtraFiles = []*os.File{inherit(t, "", listen(t, "tcp", "127.0.0.1:0")), inherit(t, "", listen(t, "tcp", "127.0.0.1:0"))}
	out := string(must.Get(cmd.Output())(t))
	if !strings.Contains(out, "took 1 and 1") || !strings.Contains(out, "pipe:") {
		t.Fatalf("the parent took no sockets, or its child listed no descriptors:\n%s", out)
	}
	for _, leak := range []string{"socket:", "LISTEN_", "NOTIFY_SOCKET"} {
		if strings.Contains(out, leak) {
			t.Errorf("the child has %s\n%s", leak, out)
		}
	}
}
