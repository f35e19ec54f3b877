package main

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

// stall is how much longer than planned a connection may take before that is an error.
const stall = 30 * time.Second

// An entrance is where users reach a backend.
type entrance struct {
	tcp, http string
	// host is the Host header that leads to it.
	host string
	// privateHost, if there is one, leads to it too, for the holder of token.
	privateHost, token string
}

// A client is one connection to a backend. Its methods check every byte.
type client struct {
	net.Conn
	out, in   [messageSize]byte
	request   []byte
	responses *bufio.Reader
	page      []byte
}

// dial opens a connection that is to be used for d. One deadline for all of
// that costs less than one for each exchange.
func dial(addr string, d time.Duration) (*client, error) { return dialFrom("", addr, d) }

func dialFrom(ip, addr string, d time.Duration) (*client, error) {
	dialer := net.Dialer{Timeout: stall, KeepAlive: -1}
	if ip != "" {
		dialer.LocalAddr = &net.TCPAddr{IP: net.ParseIP(ip)}
	}
	conn, err := dialer.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(d + stall)) // It fails only on a closed connection.
	return &client{Conn: conn}, nil
}

// exchange sends the nth message and expects it back.
func (c *client) exchange(want byte, n uint64) error {
	c.out[0] = want
	copy(c.out[1:], excerpt(n, messageSize))
	if _, err := c.Write(c.out[:]); err != nil {
		return err
	}
	if _, err := io.ReadFull(c, c.in[:]); err != nil {
		return err
	}
	return verify(c.in[:], c.out[:])
}

// visit is a connection's whole life: open, one message each way, close.
//
// The backend closes first, so TIME_WAIT falls on the listening side of each
// leg, where it uses up no ephemeral ports. Waiting for the close also leaves
// the tunnel no work to put off until after the measurement.
func visit(addr string, n uint64) error {
	c, err := dial(addr, 0)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.exchange(wantOnce, n); err != nil {
		return err
	}
	if extra, err := c.Read(c.in[:]); extra > 0 || !errors.Is(err, io.EOF) {
		return errors.Join(fmt.Errorf("no clean end, and %d bytes after the answer", extra), err)
	}
	return nil
}

// download receives for about d, and returns how many bytes.
func (c *client) download(d time.Duration) (int, error) {
	c.out[0] = wantDownload
	binary.BigEndian.PutUint64(c.out[1:], uint64(d))
	if _, err := c.Write(c.out[:]); err != nil {
		return 0, err
	}
	return receiveBlocks(c)
}

// upload sends for about d, and returns how many bytes once all have arrived.
func (c *client) upload(d time.Duration) (int, error) {
	c.out[0] = wantUpload
	if _, err := c.Write(c.out[:]); err != nil {
		return 0, err
	}
	size, sendErr := sendBlocks(c, d)
	verdict, err := bufio.NewReader(c).ReadString('\n')
	if verdict = strings.TrimSpace(verdict); verdict != uploadVerdict(size, nil) {
		return 0, errors.Join(fmt.Errorf("the backend says %q of %d bytes", verdict, size), sendErr, err)
	}
	return size, nil
}

// A statusError is an answer other than 200.
type statusError struct {
	error
	status int
}

// get fetches the nth page over HTTP/1.1.
func (c *client) get(host string, n uint64) error { return c.getWith(host, "", n) }

// getWith also sends lines of headers.
func (c *client) getWith(host, headers string, n uint64) error {
	if c.responses == nil {
		c.responses, c.page = bufio.NewReader(c), make([]byte, pageSize+1)
	}
	c.request = fmt.Appendf(c.request[:0], "GET /%d HTTP/1.1\r\nHost: %s\r\n%s\r\n", n, host, headers)
	if _, err := c.Write(c.request); err != nil {
		return err
	}
	if c.takePlainPage(excerpt(n, pageSize)) {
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
	return verify(c.page[:size], excerpt(n, pageSize))
}

var plainStatus, plainLength = []byte("HTTP/1.1 200 OK\r\n"), fmt.Appendf(nil, "ength: %d\r\n", pageSize)

// takePlainPage consumes the usual response, which comes in one piece and is right.
// net/http, which gets any other, would take much of the processor from the tunnel.
func (c *client) takePlainPage(want []byte) bool {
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

// check tries both of the backend's services once.
func (e entrance) check() error {
	if err := visit(e.tcp, 0); err != nil {
		return err
	}
	return e.checkHTTP()
}

func (e entrance) checkHTTP() error {
	c, err := dial(e.http, 0)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.get(e.host, 0); err != nil || e.privateHost == "" {
		return err
	}
	if refusal, _ := errors.AsType[statusError](c.get(e.privateHost, 0)); refusal.status != http.StatusUnauthorized {
		return errors.New("the private service does not ask for a token")
	}
	return nil
}
