package tunnel

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"
)

// This file has the protocol of "warren connect": one TCP connection from a user to a service, on
// a WebSocket of its own. The gateway opens a stream of notices at once, and a stream for the data
// when it has reached the service.

// ConnectPath is followed by a workload's ID, a slash and a service's name.
const ConnectPath = "/connect/"

const (
	noticesName = ".notices"
	dataName    = ".data"
	// lingerTimeout is how long a user gets to take the last data and notice, and hang up.
	lingerTimeout = 10 * time.Second
	// maxNotice bounds the text that is shown of a notice.
	maxNotice = 1000
)

type notice struct {
	Progress string `json:"progress,omitempty"`
	Ready    bool   `json:"ready,omitempty"`
	Error    string `json:"error,omitempty"`
	Message  string `json:"message,omitempty"`
}

// A Failure is a gateway's explanation of why a connection was not made, or did not end cleanly.
type Failure struct {
	// Reason is for programs, and Message for people.
	Reason, Message string
}

func (f *Failure) Error() string { return Printable(cmp.Or(f.Message, f.Reason), maxNotice) }

// The Reasons that "warren" acts on.
const (
	// CutOff means that the user or the service aborted the connection.
	CutOff = "cut_off"
	// NoSuchService means that the workload or the TCP service does not exist.
	NoSuchService = "unknown_service"
)

// A UserConn is the gateway's end of a user's connection. One goroutine uses it, but any may call
// Close.
type UserConn struct {
	session *Session
	notices *Stream
}

// AcceptUser takes over an admitted user's connection. If it fails, the request
// has been answered.
func AcceptUser(w http.ResponseWriter, r *http.Request) (*UserConn, error) {
	session, err := acceptWebSocket(kindConnect, w, r)
	if err != nil {
		return nil, err
	}
	notices, err := session.Open(context.Background(), noticesName)
	if err != nil {
		session.Close()
		return nil, err
	}
	return &UserConn{session, notices}, nil
}

// Done is closed when the user has hung up or fallen silent.
func (c *UserConn) Done() <-chan struct{} { return c.session.Done() }

// Close hangs up at once.
func (c *UserConn) Close() { c.session.Close() }

// Progress tells the user what the gateway is waiting for.
func (c *UserConn) Progress(text string) { c.notify(notice{Progress: text}) }

func (c *UserConn) notify(n notice) {
	// A user who reads no notices must not be able to keep the connection.
	defer time.AfterFunc(deadTimeout, c.Close).Stop()
	if err := writeMessage(c.notices, n); err != nil {
		c.session.fail(err)
	}
}

// Splice joins the user to a service until both are done or ctx ends, and closes service. It
// returns the bytes sent to the service and received from it.
func (c *UserConn) Splice(ctx context.Context, service *Stream) (in, out int64, err error) {
	data, err := c.session.Open(ctx, dataName)
	if err != nil {
		service.Abort(Aborted)
		return 0, 0, err
	}
	defer context.AfterFunc(ctx, func() {
		service.Abort(Aborted)
		data.Abort(Aborted)
		time.AfterFunc(lingerTimeout, c.Close) // Nothing else ends a write to a stalled link.
	})()
	c.notify(notice{Ready: true})
	return service.SpliceStream(data)
}

// Finish tells the user of the failure, if there is one, and returns when they have
// hung up.
func (c *UserConn) Finish(failure *Failure) {
	defer c.Close()
	defer time.AfterFunc(lingerTimeout, c.Close).Stop()
	if failure != nil {
		c.notify(notice{Error: failure.Reason, Message: failure.Message})
	}
	if c.notices.CloseWrite() == nil {
		<-c.Done()
	}
}

// A Connection is the user's end of a connection to a service.
type Connection struct {
	// Data leads to the service.
	Data *Stream

	session *Session
	ended   chan struct{} // closed once err is set
	err     error
}

// Connect asks for a service on conn, which leads to target, a ws or wss URL, and
// returns when the gateway has reached the service. The gateway's refusals are of type
// *Failure. It closes conn if it fails.
func Connect(ctx context.Context, conn net.Conn, target *url.URL, config *tls.Config, token string, progress func(string)) (*Connection, error) {
	handshake, cancel := context.WithTimeout(ctx, HandshakeTimeout)
	defer cancel()
	session, err := dialWebSocket(handshake, kindConnect, conn, target, config, Credentials{Token: token})
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Reason != "" {
		return nil, &Failure{refusal.Reason, refusal.Message}
	} else if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { session.fail(ctx.Err()) })()
	c := &Connection{session: session, ended: make(chan struct{})}
	if err := c.start(progress); err != nil {
		session.Close()
		return nil, err
	}
	return c, nil
}

func (c *Connection) start(progress func(string)) error {
	stream, err := c.session.acceptNamed(noticesName)
	if err != nil {
		return err
	}
	notices := bufio.NewReaderSize(stream, 256)
	if err := awaitReady(notices, progress); err != nil {
		return err
	}
	if c.Data, err = c.session.acceptNamed(dataName); err != nil {
		return err
	}
	go func() {
		defer close(c.ended)
		for c.err == nil {
			c.err = awaitReady(notices, func(string) {})
		}
	}()
	return nil
}

// awaitReady reads notices up to the one that says ready. It returns io.EOF if they end with no
// failure.
func awaitReady(notices *bufio.Reader, progress func(string)) error {
	for {
		var n notice
		switch err := readMessage(notices, &n); {
		case err != nil:
			return err
		case n.Error != "":
			return &Failure{n.Error, n.Message}
		case n.Ready:
			return nil
		case n.Progress != "":
			progress(Printable(n.Progress, maxNotice))
		}
	}
}

// Wait returns when the gateway is done with Data: nil if it passed everything on,
// and otherwise why not. Data may still hold something to read.
func (c *Connection) Wait() error {
	<-c.ended
	if errors.Is(c.err, io.EOF) {
		return nil
	}
	return c.err
}

// Close hangs up. Before Wait has returned, that is an abort.
func (c *Connection) Close() {
	c.session.Close()
	<-c.ended
}
