package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/warren-rde/warren/internal/backoff"
)

const dialTimeout = 30 * time.Second

var errTooManyListeners = fmt.Errorf("the connection already listens on %d addresses", maxListeners)

// These are payloads from RFC 4254 and from OpenSSH's PROTOCOL.
type (
	tcpAddress struct {
		Host string
		Port uint32
	}
	tcpChannel struct {
		Host       string
		Port       uint32
		OriginHost string
		OriginPort uint32
	}
	unixAddress struct {
		Path string
		Rest []byte `ssh:"rest"`
	}
)

func (a tcpAddress) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) }

// forward serves a channel of a local forwarding.
func forward(ctx context.Context, offer ssh.NewChannel, dial func(context.Context, []byte) (net.Conn, error)) {
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	conn, err := dial(dialCtx, offer.ExtraData())
	cancel()
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer conn.Close()
	if channel, requests, err := offer.Accept(); err == nil {
		relay(ctx, channel, requests, conn)
	}
}

func dialTCP(ctx context.Context, payload []byte) (net.Conn, error) {
	var to tcpChannel
	if err := ssh.Unmarshal(payload, &to); err != nil {
		return nil, err
	}
	var dialer net.Dialer
	if to.Host != "localhost" {
		return dialer.DialContext(ctx, "tcp", tcpAddress{to.Host, to.Port}.String())
	}
	// A small image may have no /etc/hosts, or one that leaves out IPv6.
	conn, err := dialer.DialContext(ctx, "tcp", tcpAddress{"127.0.0.1", to.Port}.String())
	if err != nil {
		if conn, err := dialer.DialContext(ctx, "tcp", tcpAddress{"::1", to.Port}.String()); err == nil {
			return conn, nil
		}
	}
	return conn, err
}

func dialUnix(ctx context.Context, payload []byte) (net.Conn, error) {
	var to unixAddress
	if err := ssh.Unmarshal(payload, &to); err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "unix", to.Path)
}

// listenTCP listens on loopback, whatever address the client asks for.
func (c *connection) listenTCP(ctx context.Context, payload []byte) (reply []byte, _ error) {
	var asked tcpAddress
	if err := ssh.Unmarshal(payload, &asked); err != nil {
		return nil, err
	}
	if len(c.listeners) >= maxListeners {
		return nil, errTooManyListeners
	}
	hosts := []string{"127.0.0.1", "::1"}
	if ip, err := netip.ParseAddr(asked.Host); err == nil && ip.IsLoopback() {
		hosts = []string{asked.Host}
	}
	var listeners []net.Listener
	for i, host := range hosts {
		listener, err := net.Listen("tcp", tcpAddress{host, asked.Port}.String())
		if err != nil && i == 0 {
			return nil, err
		} else if err != nil {
			break // The machine may have no IPv6.
		}
		if asked.Port == 0 {
			asked.Port = uint32(listener.Addr().(*net.TCPAddr).Port)
			reply = ssh.Marshal(struct{ Port uint32 }{asked.Port})
		}
		listeners = append(listeners, listener)
	}
	c.listeners[asked.String()] = listeners
	for _, listener := range listeners {
		c.workers.Go(func() {
			c.accept(ctx, listener, "forwarded-tcpip", func(conn net.Conn) []byte {
				origin := conn.RemoteAddr().(*net.TCPAddr)
				return ssh.Marshal(tcpChannel{asked.Host, asked.Port, origin.IP.String(), uint32(origin.Port)})
			})
		})
	}
	return reply, nil
}

func (c *connection) cancelTCP(payload []byte) error {
	var asked tcpAddress
	if err := ssh.Unmarshal(payload, &asked); err != nil {
		return err
	}
	return c.stopListening(asked.String())
}

func (c *connection) listenUnix(ctx context.Context, payload []byte) error {
	var asked unixAddress
	switch err := ssh.Unmarshal(payload, &asked); {
	case err != nil:
		return err
	case !filepath.IsAbs(asked.Path):
		return fmt.Errorf("%q is not an absolute path", asked.Path)
	case len(c.listeners) >= maxListeners:
		return errTooManyListeners
	}
	removeStaleSocket(asked.Path)
	listener, err := net.Listen("unix", asked.Path)
	if err != nil {
		return err
	}
	if err := os.Chmod(asked.Path, 0o600); err != nil {
		listener.Close()
		return err
	}
	c.listeners[asked.Path] = append(c.listeners[asked.Path], listener)
	c.workers.Go(func() {
		c.accept(ctx, listener, "forwarded-streamlocal@openssh.com", func(net.Conn) []byte {
			return ssh.Marshal(struct{ Path, Reserved string }{Path: asked.Path})
		})
	})
	return nil
}

// removeStaleSocket removes a socket on which nothing listens, such as one from before a restart.
func removeStaleSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	if conn, err := net.Dial("unix", path); err == nil {
		conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		os.Remove(path)
	}
}

func (c *connection) cancelUnix(payload []byte) error {
	var asked unixAddress
	if err := ssh.Unmarshal(payload, &asked); err != nil {
		return err
	}
	return c.stopListening(asked.Path)
}

func (c *connection) stopListening(address string) error {
	listeners, ok := c.listeners[address]
	if !ok {
		return fmt.Errorf("the connection does not listen on %q", address)
	}
	for _, listener := range listeners {
		listener.Close()
	}
	delete(c.listeners, address)
	return nil
}

// forwardAgent returns the path of a socket that leads to the client's agent until ctx ends. The
// socket outlasts the session that asked for it, because editors leave a server behind that uses it.
func (c *connection) forwardAgent(ctx context.Context) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.agentSocket != "" {
		return c.agentSocket, nil
	}
	dir, err := os.MkdirTemp("", "warren-ssh-")
	if err != nil {
		// A container may have no /tmp, or a read-only one.
		var errShm error
		if dir, errShm = os.MkdirTemp("/dev/shm", "warren-ssh-"); errShm != nil {
			return "", err
		}
	}
	listener, err := net.Listen("unix", filepath.Join(dir, "agent"))
	if err != nil {
		os.Remove(dir)
		return "", err
	}
	c.workers.Go(func() {
		defer os.RemoveAll(dir)
		c.accept(ctx, listener, "auth-agent@openssh.com", func(net.Conn) []byte { return nil })
	})
	c.agentSocket = listener.Addr().String()
	return c.agentSocket, nil
}

// accept opens a channel to the client for each connection, until ctx ends or listener is closed.
func (c *connection) accept(ctx context.Context, listener net.Listener, channelType string, payload func(net.Conn) []byte) {
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			if errors.Is(err, net.ErrClosed) || !backoff.Sleep(ctx, 100*time.Millisecond) {
				return
			}
			continue // Descriptors have run out.
		}
		if !c.goChannel(func() {
			defer conn.Close()
			if channel, requests, err := c.client.OpenChannel(channelType, payload(conn)); err == nil {
				relay(ctx, channel, requests, conn)
			}
		}) {
			conn.Close()
		}
	}
}

// relay copies in both directions until both are done, and passes half-closes on.
func relay(ctx context.Context, channel ssh.Channel, requests <-chan *ssh.Request, conn net.Conn) {
	defer channel.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	closed, sent := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(closed)
		ssh.DiscardRequests(requests)
	}()
	go func() {
		defer close(sent)
		if _, err := io.Copy(channel, conn); err != nil {
			channel.Close()
		} else {
			_ = channel.CloseWrite()
		}
	}()
	if _, err := io.Copy(conn, channel); err == nil {
		_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	}
	select {
	case <-sent:
	case <-closed:
		conn.Close()
		<-sent
	}
}
