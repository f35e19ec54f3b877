package load

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// StallTimeout is how much longer than planned a connection may take before that is an error.
const StallTimeout = 30 * time.Second

// An Endpoint is where users reach a backend.
type Endpoint struct {
	TCP, HTTP string
	// UDP is empty for a system that does not carry it.
	UDP string
	// Host is the Host header that leads to it.
	Host string
	// PrivateHost, if there is one, leads to it too, for the holder of Token.
	PrivateHost, Token string
}

// A Client is one connection to a backend. Its methods check every byte.
type Client struct {
	net.Conn
	out, in   [MessageSize]byte
	request   []byte
	responses *bufio.Reader
	page      []byte
}

// Dial opens a connection that is to be used for d. One deadline for all of
// that costs less than one for each exchange.
func Dial(addr string, d time.Duration) (*Client, error) { return DialFrom("", addr, d) }

// DialFrom is Dial from a local IP address.
func DialFrom(ip, addr string, d time.Duration) (*Client, error) {
	dialer := net.Dialer{Timeout: StallTimeout, KeepAlive: -1}
	if ip != "" {
		dialer.LocalAddr = &net.TCPAddr{IP: net.ParseIP(ip)}
	}
	conn, err := dialer.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(d + StallTimeout)) // It fails only on a closed connection.
	return &Client{Conn: conn}, nil
}

// Echo sends the nth message and expects it back.
func (c *Client) Echo(n int) error { return c.exchange(wantEcho, n) }

// EchoLast is Echo, after which the backend closes the connection.
func (c *Client) EchoLast(n int) error { return c.exchange(wantOnce, n) }

func (c *Client) exchange(want byte, n int) error {
	c.out[0] = want
	copy(c.out[1:], payload(n, MessageSize))
	if _, err := c.Write(c.out[:]); err != nil {
		return err
	}
	if _, err := io.ReadFull(c, c.in[:]); err != nil {
		return err
	}
	return Verify(c.in[:], c.out[:])
}

// EchoOnce is a connection's whole life: open, one message each way, close.
//
// The backend closes first, so TIME_WAIT falls on the listening side of each
// leg, where it uses up no ephemeral ports. Waiting for the close also leaves
// the tunnel no work to put off until after the measurement.
func EchoOnce(addr string, n int) error {
	c, err := Dial(addr, 0)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.EchoLast(n); err != nil {
		return err
	}
	if extra, err := c.Read(c.in[:]); extra > 0 || !errors.Is(err, io.EOF) {
		return errors.Join(fmt.Errorf("no clean end, and %d bytes after the answer", extra), err)
	}
	return nil
}

// Download receives for about d, and returns how many bytes.
func (c *Client) Download(d time.Duration) (int, error) {
	c.out[0] = wantDownload
	binary.BigEndian.PutUint64(c.out[1:], uint64(d))
	if _, err := c.Write(c.out[:]); err != nil {
		return 0, err
	}
	return ReceiveBlocks(c)
}

// Upload sends for about d, and returns how many bytes once all have arrived.
func (c *Client) Upload(d time.Duration) (int, error) {
	c.out[0] = wantUpload
	if _, err := c.Write(c.out[:]); err != nil {
		return 0, err
	}
	size, sendErr := SendBlocks(c, d)
	result, err := bufio.NewReader(c).ReadString('\n')
	result = strings.TrimSpace(result)
	if result != uploadResult(size, nil) {
		return 0, errors.Join(fmt.Errorf("the backend says %q of %d bytes", result, size), sendErr, err)
	}
	return size, nil
}

// A statusError is an answer other than 200.
type statusError struct {
	error
	status int
}

// Status returns the HTTP status for which Get failed, or 0 if err has none.
func Status(err error) int {
	refusal, _ := errors.AsType[statusError](err)
	return refusal.status
}

// Get returns the operation that fetches the nth page over HTTP/1.1, with further lines of headers.
func Get(host, headers string) func(*Client, int) error {
	return func(c *Client, n int) error { return c.get(host, headers, n) }
}

func (c *Client) get(host, headers string, n int) error {
	if c.responses == nil {
		c.responses, c.page = bufio.NewReader(c), make([]byte, PageSize+1)
	}
	c.request = fmt.Appendf(c.request[:0], "GET /%d HTTP/1.1\r\nHost: %s\r\n%s\r\n", n, host, headers)
	if _, err := c.Write(c.request); err != nil {
		return err
	}
	if c.takePlainPage(Page(n)) {
		return nil
	}
	resp, err := http.ReadResponse(c.responses, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	// The buffer is a byte too long, so a right page ends before it is full.
	size, err := io.ReadFull(resp.Body, c.page)
	if resp.StatusCode != http.StatusOK {
		return statusError{fmt.Errorf("%s from %s: %.200q", resp.Status, host, c.page[:size]), resp.StatusCode}
	}
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	return Verify(c.page[:size], Page(n))
}

var plainStatus, plainLength = []byte("HTTP/1.1 200 OK\r\n"), fmt.Appendf(nil, "ength: %d\r\n", PageSize)

// takePlainPage consumes the usual response, which comes in one piece and is right.
// net/http, which gets any other, would take much of the processor from the tunnel.
func (c *Client) takePlainPage(want []byte) bool {
	if _, err := c.responses.Peek(1); err != nil {
		return false
	}
	all, _ := c.responses.Peek(c.responses.Buffered())
	end := bytes.Index(all, []byte("\r\n\r\n")) + 4
	if !bytes.HasPrefix(all, plainStatus) || !bytes.Contains(all[:end], plainLength) || !bytes.Equal(all[end:], want) {
		return false
	}
	_, err := c.responses.Discard(len(all))
	return err == nil
}

// Check tries both of the backend's services once.
func (e Endpoint) Check() error {
	if err := EchoOnce(e.TCP, 0); err != nil {
		return err
	}
	return e.CheckHTTP()
}

// CheckHTTP fetches a page, and makes sure that the private host refuses a request without a token.
func (e Endpoint) CheckHTTP() error {
	c, err := Dial(e.HTTP, 0)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.get(e.Host, "", 0); err != nil || e.PrivateHost == "" {
		return err
	}
	if Status(c.get(e.PrivateHost, "", 0)) != http.StatusUnauthorized {
		return errors.New("the private service does not ask for a token")
	}
	return nil
}
