// Package shell is Warren's SSH server. It gives terminals, commands, SFTP and forwarding, all as
// the user that this process runs as.
//
// It authenticates nobody. Give it only connections that a gateway has authorised.
package shell

import (
	"bufio"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/crypto/ssh"
	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/internal/socket"
)

const (
	// version starts with OpenSSH because only then does that client say when its output is
	// closed. Without that, "ssh host yes | head -1" would never end.
	version          = "SSH-2.0-OpenSSH_compatible Warren"
	handshakeTimeout = 2 * time.Minute
	// bufferSize holds two of the largest packets.
	bufferSize = 64 << 10
)

// Config describes a Server. Its zero value gives sessions this process's environment.
type Config struct {
	// Environment is called as each shell, command or SFTP session starts, and may wait. The
	// client is shown its error. ctx ends if the client leaves.
	Environment func(ctx context.Context) (Environment, error)
	// Start and Wait replace exec.Cmd's methods, for a process that also reaps orphans.
	// Wait must leave the outcome in the command's ProcessState.
	Start func(*exec.Cmd) error
	Wait  func(*exec.Cmd)
	// OnTerminals, if set, is told how many terminals are open, whenever that changes. OnInput, if
	// set, is called when someone types in one, at most once a second. Neither may block.
	OnTerminals func(open int)
	OnInput     func()
	// HostKeySeed keeps the host key the same across restarts, for clients that remember it.
	// If it is empty, the key is random.
	HostKeySeed string
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// An Environment is what a session starts with.
type Environment struct {
	// Variables are as in os.Environ, and the last of a name counts. SHELL chooses the shell.
	// SHELL, HOME, USER, LOGNAME and PATH are filled in if they are missing.
	Variables []string
	// Dir is where shells and commands start, if it exists. File transfers start in HOME,
	// because scp takes the directory in which it finds itself for "~".
	Dir string
	// Greeting, if set, is shown before a shell that has a terminal.
	Greeting string
}

// A Server serves SSH connections.
type Server struct {
	config  Config
	hostKey ssh.Signer
	inputs  rate.Sometimes

	mu        sync.Mutex
	terminals map[chan<- string]bool // each open terminal's queue of notices
}

// New returns a Server.
func New(config Config) *Server {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.Environment == nil {
		config.Environment = func(context.Context) (Environment, error) { return Environment{Variables: os.Environ()}, nil }
	}
	if config.Start == nil {
		config.Start = (*exec.Cmd).Start
	}
	if config.Wait == nil {
		config.Wait = func(cmd *exec.Cmd) { _ = cmd.Wait() } // The outcome is in cmd.
	}
	if config.OnTerminals == nil {
		config.OnTerminals = func(int) {}
	}
	if config.OnInput == nil {
		config.OnInput = func() {}
	}
	seed := sha256.Sum256([]byte("warren host key\x00" + cmp.Or(config.HostKeySeed, rand.Text())))
	hostKey, _ := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed[:])) // It fails only for unknown types of key.
	restoreSignals()
	return &Server{config: config, hostKey: hostKey, inputs: rate.Sometimes{Interval: time.Second}, terminals: map[chan<- string]bool{}}
}

// Serve serves conn until the client leaves or ctx ends, and closes it. Terminals are then hung
// up. As with OpenSSH, a command that has no terminal only loses its input and output.
func (s *Server) Serve(ctx context.Context, conn net.Conn) error {
	if _, ok := conn.(*net.UnixConn); ok {
		conn = socket.Wrap(conn) // Its system calls delay a keystroke less.
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	timeout := time.AfterFunc(handshakeTimeout, cancel)
	defer timeout.Stop()
	greeted, clientVersion, err := greet(conn)
	if err != nil {
		return fmt.Errorf("greeting an SSH client: %w", err)
	}
	client, channels, requests, err := ssh.NewServerConn(greeted, s.configFor(clientVersion))
	if err != nil {
		return fmt.Errorf("starting an SSH connection: %w", err)
	}
	timeout.Stop()

	c := &connection{server: s, client: client, listeners: map[string][]net.Listener{}, slots: make(chan struct{}, maxChannels)}
	c.serve(ctx, channels, requests)
	return nil
}

func (s *Server) configFor(clientVersion string) *ssh.ServerConfig {
	config := &ssh.ServerConfig{
		ServerVersion: version,
		NoClientAuth:  true,
		// Some libraries offer a key or a password without trying the method "none".
		PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return nil, nil },
		PasswordCallback:  func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) { return nil, nil },
	}
	// The client picks the cipher, and OpenSSH's first choices are several times slower in Go.
	if strings.HasPrefix(clientVersion, "SSH-2.0-OpenSSH") {
		config.Ciphers = []string{ssh.CipherAES128GCM, ssh.CipherAES256GCM}
	}
	config.AddHostKey(s.hostKey)
	return config
}

// greet sends the server's version, and peeks at the start of the client's.
func greet(conn net.Conn) (_ net.Conn, clientVersion string, _ error) {
	const line = version + "\r\n"
	if _, err := conn.Write([]byte(line)); err != nil {
		return nil, "", err
	}
	reader := bufio.NewReaderSize(conn, bufferSize)
	for {
		start, err := reader.Peek(len(clientVersion) + 1)
		clientVersion = string(start)
		if err != nil || strings.HasSuffix(clientVersion, "\n") || len(start) == len(line) {
			return &greetedConn{Conn: conn, reader: reader, skip: len(line)}, clientVersion, err
		}
	}
}

// A greetedConn lets package ssh exchange versions as if greet had not.
type greetedConn struct {
	net.Conn
	reader *bufio.Reader
	skip   int // how much of what is written has been sent already
}

func (c *greetedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *greetedConn) Write(p []byte) (int, error) {
	skipped := min(c.skip, len(p))
	c.skip -= skipped
	if skipped == len(p) {
		return skipped, nil
	}
	n, err := c.Conn.Write(p[skipped:])
	return skipped + n, err
}

// Notify shows text on every open terminal, without its control characters. It does not block,
// so a terminal whose client has stopped reading may miss it.
func (s *Server) Notify(text string) {
	text = "\r\n" + forTerminal(text)
	s.mu.Lock()
	defer s.mu.Unlock()
	for notices := range s.terminals {
		select {
		case notices <- text:
		default:
		}
	}
}

// subscribe returns the notices from now until stop is called, which closes the channel.
func (s *Server) subscribe() (_ <-chan string, stop func()) {
	notices := make(chan string, 8)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.terminals[notices] = true
	s.config.OnTerminals(len(s.terminals))
	return notices, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.terminals, notices)
		s.config.OnTerminals(len(s.terminals))
		close(notices)
	}
}

// forTerminal returns text as whole lines that a terminal in raw mode shows and does not interpret.
func forTerminal(text string) string {
	text = strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsPrint(r) {
			return r
		}
		return -1
	}, strings.TrimRight(text, "\n"))
	return strings.ReplaceAll(text+"\n", "\n", "\r\n")
}
