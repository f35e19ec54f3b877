package tunnel

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"
)

// This file has the protocol of "warren connect": one TCP connection from a user to a service, on
// a WebSocket of its own. The gateway opens a stream of notices at once, and a stream for the data
// when it has reached the service. The user's end is in connect_user.go.

// ConnectPath is followed by a workload's ID, a slash and a service's name.
const ConnectPath = "/connect/"

// ResumePathSuffix follows that to resume a connection. Without it, an older gateway would make a new one.
const ResumePathSuffix = "/resume"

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
	// Resume comes with Ready, if the data stream is a path of a resumable connection.
	Resume *resumeNotice `json:"resume,omitempty"`
}

type resumeNotice struct {
	Agent         string `json:"agent"`
	TimeoutMillis int64  `json:"timeoutMillis"`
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
	// CannotResume means that the connection is gone from the agent, or the agent is gone.
	CannotResume = "cannot_resume"
	// LoginExpired means that a connection can be resumed only with a newer token.
	LoginExpired = "login_expired"
)

// final reports whether a connection that is refused in this way can never be resumed.
func (f *Failure) final() bool {
	return slices.Contains([]string{CannotResume, LoginExpired, "no_token", "bad_token", "not_shared", "address", "suspended"}, f.Reason)
}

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

// Relay is Splice for a path of a resumable connection, on which the request has been sent. agentKey
// says who has the connection, and timeout is how long the user may take to resume it.
func (c *UserConn) Relay(ctx context.Context, path *Stream, agentKey string, timeout time.Duration) (in, out int64, err error) {
	data, err := c.session.Open(ctx, dataName)
	if err != nil {
		path.Abort(UpstreamLost)
		return 0, 0, lostError(err)
	}
	data.beginData()
	defer context.AfterFunc(ctx, c.Close)()
	c.notify(notice{Ready: true, Resume: &resumeNotice{agentKey, timeout.Milliseconds()}})
	return Relay(ctx, data, path)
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
