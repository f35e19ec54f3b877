//go:build unix

package shell

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// A site is a Server on loopback, whose sessions have a home and a project of their own.
type site struct {
	*Server
	t                   *testing.T
	addr, home, project string
	terminals, inputs   atomic.Int32
}

func newSite(t *testing.T, variables ...string) *site {
	t.Parallel()
	// The name of t.TempDir can be too long for a socket.
	dir := must.Get(filepath.EvalSymlinks(must.Get(os.MkdirTemp("", "shell"))(t)))(t)
	s := &site{t: t, home: dir, project: filepath.Join(dir, "project")}
	must.Do(t, os.Mkdir(s.project, 0o700))
	s.Server = New(Config{
		Environment: func(context.Context) (Environment, error) {
			base := []string{"HOME=" + s.home, "SHELL=/bin/sh", "PATH=/opt/tools:" + os.Getenv("PATH"), "LANG=C"}
			return Environment{Variables: append(base, variables...), Dir: s.project, Greeting: "welcome"}, nil
		},
		OnTerminals: func(open int) { s.terminals.Store(int32(open)) },
		OnInput:     func() { s.inputs.Add(1) },
		Logger:      slog.New(slog.DiscardHandler),
	})
	var served sync.WaitGroup
	t.Cleanup(func() {
		served.Wait()
		os.RemoveAll(dir)
	})
	s.addr = listen(t, "tcp", "127.0.0.1:0", &served, func(conn net.Conn) { _ = s.Serve(t.Context(), conn) })
	return s
}

func listen(t *testing.T, network, addr string, served *sync.WaitGroup, serve func(net.Conn)) string {
	listener := must.Get(net.Listen(network, addr))(t)
	t.Cleanup(func() { listener.Close() })
	served.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			served.Go(func() { serve(conn) })
		}
	})
	return listener.Addr().String()
}

func (s *site) dial() *ssh.Client {
	client := must.Get(ssh.Dial("tcp", s.addr, &ssh.ClientConfig{User: "anyone", HostKeyCallback: ssh.FixedHostKey(s.hostKey.PublicKey())}))(s.t)
	s.t.Cleanup(func() { client.Close() })
	return client
}

func (s *site) session() *ssh.Session { return must.Get(s.dial().NewSession())(s.t) }

func (s *site) write(name, text string) {
	must.Do(s.t, os.WriteFile(filepath.Join(s.home, name), []byte(text), 0o600))
}

func (s *site) awaitFile(name string) {
	s.t.Helper()
	rigtest.Eventually(s.t, func() error {
		_, err := os.Stat(filepath.Join(s.home, name))
		return err
	})
}

// A screen is a session with a terminal.
type screen struct {
	*ssh.Session
	t    *testing.T
	keys io.Writer
	text *bufio.Reader
}

func (s *site) screen(client *ssh.Client, modes ssh.TerminalModes) *screen {
	session := must.Get(client.NewSession())(s.t)
	must.Do(s.t, session.RequestPty("vt220", 24, 80, modes))
	timeout := time.AfterFunc(time.Minute, func() { client.Close() })
	s.t.Cleanup(func() { timeout.Stop() })
	return &screen{session, s.t, must.Get(session.StdinPipe())(s.t), bufio.NewReader(must.Get(session.StdoutPipe())(s.t))}
}

// await reads up to the text, and returns all that it read.
func (s *screen) await(text string) string {
	s.t.Helper()
	var seen []byte
	for !bytes.HasSuffix(seen, []byte(text)) {
		b, err := s.text.ReadByte()
		if err != nil {
			s.t.Fatalf("%q is missing from %q", text, seen)
		}
		seen = append(seen, b)
	}
	return string(seen)
}

func exitOfSession(t *testing.T, err error) ssh.Waitmsg {
	t.Helper()
	exit, ok := errors.AsType[*ssh.ExitError](err)
	if !ok {
		t.Fatalf("the session ended with %v", err)
	}
	return exit.Waitmsg
}

func TestTerminal(t *testing.T) {
	s := newSite(t)
	client := s.dial()
	screen := s.screen(client, ssh.TerminalModes{ssh.ECHO: 0, ssh.VINTR: 'X' - '@'})
	must.Do(t, screen.Shell())
	screen.await("welcome\r\n")
	_, _, err := client.SendRequest("keepalive@openssh.com", true, nil)
	must.Do(t, err)
	rigtest.Expect(t, "the inputs after a keepalive", s.inputs.Load(), 0)

	fmt.Fprintln(screen.keys, `echo "$TERM $(stty size) $PWD"; test "$SSH_TTY" = "$(tty)" && stty -a`)
	screen.await("vt220 24 80 " + s.project)
	fmt.Fprintln(screen.keys, "echo do''ne")
	if modes := screen.await("done"); !strings.Contains(modes, "-echo ") || !strings.Contains(modes, "intr = ^X") {
		t.Errorf("the modes are %s", modes)
	}
	rigtest.Expect(t, "whether typing was noticed", s.inputs.Load() > 0, true)
	rigtest.Expect(t, "the open terminals", s.terminals.Load(), 1)

	must.Do(t, screen.WindowChange(50, 132))
	fmt.Fprintln(screen.keys, `until [ "$(stty size)" = "50 132" ]; do :; done; sh -c 'echo resized; exec cat'`)
	screen.await("resized")
	s.Notify("going to \x1b[2Jsleep\nsoon")
	screen.await("going to [2Jsleep\r\nsoon\r\n")

	fmt.Fprint(screen.keys, "\x18")
	screen.await(" ") // The prompt shows that the terminal has flushed its input.
	fmt.Fprintln(screen.keys, "exit 3")
	rigtest.Expect(t, "the exit status", exitOfSession(t, screen.Wait()).ExitStatus(), 3)
	rigtest.Expect(t, "the open terminals", s.terminals.Load(), 0)
}

func TestHangUp(t *testing.T) {
	s := newSite(t)
	client := s.dial()
	screen := s.screen(client, nil)
	must.Do(t, screen.Start(`trap 'touch ~/hung-up; exit' HUP; echo ready; while [ -d ~ ]; do sleep 0.05; done`))
	screen.await("ready")
	client.Close()
	s.awaitFile("hung-up")
}

func TestLoginShell(t *testing.T) {
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		t.Skip("PATH is restored only on Linux")
	}
	for _, shell := range []string{"sh", "bash"} {
		t.Run(shell, func(t *testing.T) {
			s := newSite(t, "SHELL="+rigtest.Need(t, shell))
			s.write(".profile", "PATH=/mine:$PATH; greet() { echo hello from the profile; }")
			want := "/mine:/opt/tools:" + os.Getenv("PATH")

			screen := s.screen(s.dial(), ssh.TerminalModes{ssh.ECHO: 0})
			must.Do(t, screen.Shell())
			fmt.Fprintln(screen.keys, `echo "$PATH"; greet; echo "[${ENV-unset}]"; test -e /proc/$$/fd/3 || echo closed`)
			for _, text := range []string{want, "hello from the profile", "[unset]", "closed\r\n"} {
				screen.await(text)
			}
			if shell == "bash" {
				fmt.Fprintln(screen.keys, `shopt -q login_shell && ! shopt -qo posix && echo "$HISTFILE"; unset HISTFILE`)
				screen.await(".bash_history")
			}

			session := s.session()
			var out strings.Builder
			session.Stdin, session.Stdout = strings.NewReader(`echo "$PATH"`), &out
			must.Do(t, session.Shell())
			must.Do(t, session.Wait())
			rigtest.Expect(t, "whether PATH is kept without a terminal", strings.HasPrefix(out.String(), want), true)
		})
	}
}

func TestNoOutputIsLost(t *testing.T) {
	s := newSite(t)
	client := s.dial()
	for i := range 20 {
		screen := s.screen(client, ssh.TerminalModes{ssh.OPOST: 0})
		// The job keeps the terminal open until the test's directory is gone, and the session must end anyway.
		job := `(trap '' HUP; while [ -d ~ ]; do sleep 0.2; done) & `
		if i > 0 {
			job = ""
		}
		must.Do(t, screen.Start(job+"head -c 70000 /dev/zero"))
		rigtest.Expect(t, "the length of the output", len(must.Get(io.ReadAll(screen.text))(t)), 70000)
		must.Do(t, screen.Wait())
	}
	out := must.Get(s.session().Output(`(while kill -0 $$ 2>/dev/null; do sleep 0.01; done; echo late) & echo early`))(t)
	rigtest.Expect(t, "the output with a background job", string(out), "early\nlate\n")
}

func TestSignals(t *testing.T) {
	s := newSite(t)
	session := s.session()
	out := bufio.NewReader(must.Get(session.StdoutPipe())(t))
	// The child holds the output, so the session ends only if the signal reaches it too.
	must.Do(t, session.Start("sh -c 'echo ready; exec sleep 600'; true"))
	must.Get(out.ReadString('\n'))(t)
	must.Do(t, session.Signal(ssh.SIGTERM))
	rigtest.Expect(t, "the exit signal", exitOfSession(t, session.Wait()).Signal(), "TERM")
}

func TestEnvironment(t *testing.T) {
	s := newSite(t, "SHELL=/no/such/shell", "FROM=image")
	must.Do(t, os.Remove(s.project))
	session := s.session()
	must.Do(t, session.Setenv("GIT_PROTOCOL", "version=2"))
	must.Do(t, session.Setenv("LANG", "xx_XX"))
	rigtest.Expect(t, "whether a bad name is refused", session.Setenv("A=B", "") != nil, true)
	out := must.Get(session.Output(`test -n "$USER" -a -x "$SHELL" && echo $FROM $GIT_PROTOCOL $LANG $PWD`))(t)
	rigtest.Expect(t, "the environment", string(out), "image version=2 C "+s.home+"\n")

	s = &site{t: t, Server: New(Config{Environment: func(context.Context) (Environment, error) { return Environment{}, errors.New("not yet") }})}
	s.addr = listen(t, "tcp", "127.0.0.1:0", new(sync.WaitGroup), func(conn net.Conn) { _ = s.Serve(t.Context(), conn) })
	out, err := s.session().CombinedOutput("true")
	rigtest.Expect(t, "the message", string(out), "warren: not yet\r\n")
	rigtest.Expect(t, "the exit status", exitOfSession(t, err).ExitStatus(), 255)
}

func TestRemoteForwardingStaysOnLoopback(t *testing.T) {
	s := newSite(t)
	listener := must.Get(s.dial().Listen("tcp", "0.0.0.0:0"))(t)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	// This address is the test's to take only if the server has not bound every address.
	if other, err := net.Listen("tcp", "127.0.0.2:"+port); err == nil {
		other.Close()
	} else if strings.Contains(err.Error(), "in use") {
		t.Error("the server listens on every address")
	}
	go func() {
		if conn, err := listener.Accept(); err == nil {
			count(conn)
		}
	}()
	expectCount(t, "tcp", "127.0.0.1:"+port)
	must.Do(t, listener.Close())
	must.Get(net.Listen("tcp", "127.0.0.1:"+port))(t).Close()
}

func TestSFTPExtensions(t *testing.T) {
	s := newSite(t)
	client := must.Get(sftp.NewClient(s.dial()))(t)
	s.write("a", "new")
	s.write("b", "old")
	must.Do(t, client.PosixRename("a", "b"))
	rigtest.Expect(t, "the replaced file", string(must.Get(os.ReadFile(filepath.Join(s.home, "b")))(t)), "new")
	rigtest.Expect(t, "whether statvfs has blocks", must.Get(client.StatVFS("project"))(t).Blocks > 0, true)
}

func TestSFTPSync(t *testing.T) {
	s := newSite(t)
	client := must.Get(sftp.NewClient(s.dial()))(t)
	file := must.Get(client.Create("draft"))(t)
	must.Get(file.Write([]byte("text")))(t)
	must.Do(t, client.PosixRename("draft", "saved"))
	must.Do(t, file.Sync())
	must.Do(t, file.Close())
	rigtest.Expect(t, "the file", string(must.Get(os.ReadFile(filepath.Join(s.home, "saved")))(t)), "text")

	device := must.Get(client.OpenFile(os.DevNull, os.O_WRONLY))(t)
	if device.Sync() == nil {
		t.Error("a device that cannot be synced was")
	}
}

func TestIsTransfer(t *testing.T) {
	for command, want := range map[string]bool{
		"scp -t .": true, "/usr/bin/scp -r -f dir": true, "rsync --server -e.Ls . dir": true, "git-upload-pack 'repo'": true,
		"scp a b:": false, "rsync -a x y": false, "git status": false, "": false,
	} {
		rigtest.Expect(t, command, isTransfer(command), want)
	}
}

// count answers only after the end of its input.
func count(conn net.Conn) {
	defer conn.Close()
	if n, err := io.Copy(io.Discard, conn); err == nil {
		fmt.Fprint(conn, n)
	}
}

func expectCount(t *testing.T, network, addr string) {
	t.Helper()
	var conn net.Conn
	rigtest.Eventually(t, func() (err error) {
		conn, err = net.Dial(network, addr)
		return err
	})
	defer conn.Close()
	must.Do(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	must.Get(conn.Write(make([]byte, 3<<20)))(t) // This is more than a channel's window.
	must.Do(t, conn.(interface{ CloseWrite() error }).CloseWrite())
	rigtest.Expect(t, "the count through "+addr, string(must.Get(io.ReadAll(conn))(t)), fmt.Sprint(3<<20))
}

// local returns a script to run on the client's side, where $O has the options that lead to the host "box".
func (s *site) local(script string) *exec.Cmd {
	rigtest.Need(s.t, "ssh")
	host, port, _ := net.SplitHostPort(s.addr)
	s.write("ssh_config", fmt.Sprintf("HostName %s\nPort %s\nUser anyone\nBatchMode yes\nIdentityFile none\nStrictHostKeyChecking no\n"+
		"UserKnownHostsFile /dev/null\nLogLevel ERROR\nExitOnForwardFailure yes\n", host, port))
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir, cmd.WaitDelay = s.t.TempDir(), time.Second
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir, "THERE=" + s.home, "O=-F " + filepath.Join(s.home, "ssh_config")}
	return cmd
}
