package tunnel

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/dial"
)

// DefaultResumeTimeout lets a laptop sleep through a night.
const DefaultResumeTimeout = 12 * time.Hour

const (
	// farewellTimeout is how long a user who hangs up waits for the agent to learn of that.
	farewellTimeout = time.Second
	// oldGatewayTimeout is how long a user keeps trying while only gateways answer that resume nothing.
	oldGatewayTimeout = time.Minute
)

// ConnectOptions are the optional settings of Connect.
type ConnectOptions struct {
	// Progress is called with each step of a wake.
	Progress func(step string)
	// ResumeTimeout is how long the connection may be interrupted at a time. A gateway can
	// lower it. Zero asks for a connection that is not resumed.
	ResumeTimeout time.Duration
	// OnResuming is as in ResumeConfig.
	OnResuming func() (done func(error))
	// AwaitLogin is called when an attempt to resume meets LoginExpired. It reports whether to try again.
	AwaitLogin func(ctx context.Context) bool
}

// A ConnectDialer calls DialConnect on a new connection to a gateway.
type ConnectDialer func(ctx context.Context, resume *ResumeRequest) (*Session, error)

// DialConnect asks for a service at target, a ws or wss URL to which connect leads. The gateway's
// refusals are of type *Failure.
func DialConnect(ctx context.Context, connect func(context.Context) (net.Conn, error), target url.URL, config *tls.Config, token string, resume *ResumeRequest) (*Session, error) {
	header := http.Header{"Authorization": {"Bearer " + token}}
	if resume != nil {
		header.Set(ResumeHeader, resume.headerValue())
	}
	type handshake struct {
		conn net.Conn
		took time.Duration
	}
	attempt := func(ctx context.Context) (h handshake, err error) {
		began := time.Now()
		if h.conn, err = connect(ctx); err == nil {
			ctx, cancel := context.WithTimeout(ctx, HandshakeTimeout)
			defer cancel()
			h.conn, err = secure(ctx, h.conn, &target, config)
		}
		h.took = time.Since(began)
		return h, err
	}
	var h handshake
	var err error
	timeout := HandshakeTimeout
	if resume == nil || resume.Attempt == 0 {
		h, err = attempt(ctx)
	} else {
		// Only the winner sends the request, or the others' copies would displace its path. A proxy
		// may then pass that to a gateway that is dead, so most attempts wait for only a few round trips.
		h, err = dial.Hedge(dial.AfterFailures(ctx, int(resume.Attempt)-1), attempt, func(h handshake) { h.conn.Close() })
		if resume.Attempt%4 != 0 {
			timeout = min(time.Second+3*h.took, timeout)
		}
		target.Path += ResumePathSuffix
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	session, err := upgrade(ctx, kindConnect, h.conn, &target, header)
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Reason != "" {
		return nil, &Failure{refusal.Reason, refusal.Message}
	}
	return session, err
}

// A Connection is the user's end of a connection to a service.
type Connection struct {
	// Data leads to the service.
	Data Conn

	leg atomic.Pointer[leg] // the latest
	// These are set if Data is resumable.
	resumable    *Resumable
	timeout      time.Duration
	stopResuming context.CancelFunc
	// oldGatewaySince is owned by redial.
	oldGatewaySince time.Time
}

// A leg is one WebSocket to a gateway.
type leg struct {
	session *Session
	data    *Stream
	resume  *resumeNotice
	ended   chan struct{} // closed once err is set
	err     error
}

// Connect returns when a gateway has reached the service. ctx bounds only that.
func Connect(ctx context.Context, dialGateway ConnectDialer, options ConnectOptions) (*Connection, error) {
	var request *ResumeRequest
	if options.ResumeTimeout > 0 {
		request = new(NewResumeRequest(options.ResumeTimeout))
	}
	session, err := dialGateway(ctx, request)
	if err != nil {
		return nil, err
	}
	first, err := startLeg(ctx, session, options.Progress)
	if err != nil {
		return nil, err
	}
	c := &Connection{Data: first.data}
	c.leg.Store(first)
	if request == nil || first.resume == nil {
		return c, nil
	}
	request.Agent, c.timeout = first.resume.Agent, time.Duration(first.resume.TimeoutMillis)*time.Millisecond
	ctx, c.stopResuming = context.WithCancel(context.WithoutCancel(ctx))
	c.resumable = OpenResumable(ctx, first.data, ResumeConfig{
		Request: *request, Timeout: c.timeout, OnResuming: options.OnResuming,
		Redial: func(ctx context.Context, request ResumeRequest) (*Stream, error) {
			path, err := c.redial(ctx, dialGateway, request)
			failure, refused := errors.AsType[*Failure](err)
			if refused && failure.Reason == LoginExpired && options.AwaitLogin != nil && options.AwaitLogin(ctx) {
				err = ErrLost
			}
			return path, err
		},
	})
	c.Data = c.resumable
	return c, nil
}

// redial replaces the leg.
func (c *Connection) redial(ctx context.Context, dialGateway ConnectDialer, request ResumeRequest) (*Stream, error) {
	c.leg.Load().close()
	session, err := dialGateway(ctx, &request)
	var next *leg
	if err == nil {
		next, err = startLeg(ctx, session, nil)
	}
	failure, refused := errors.AsType[*Failure](err)
	// Only a gateway that resumes nothing does not know the path. During an upgrade, the next one may.
	if !refused || failure.Reason != NoSuchService {
		c.oldGatewaySince = time.Time{}
	} else if c.oldGatewaySince = cmp.Or(c.oldGatewaySince, time.Now()); time.Since(c.oldGatewaySince) > oldGatewayTimeout {
		return nil, &Failure{CannotResume, "The connection cannot be resumed, because the server now runs an older version."}
	}
	if refused && failure.final() {
		return nil, err
	} else if err != nil {
		return nil, lostError(err)
	}
	c.leg.Store(next)
	if next.resume == nil || ctx.Err() != nil {
		next.close()
		return nil, ErrLost
	}
	return next.data, nil
}

// startLeg returns when the gateway has reached the service. It closes session if it fails.
func startLeg(ctx context.Context, session *Session, progress func(string)) (_ *leg, err error) {
	defer context.AfterFunc(ctx, func() { session.fail(ctx.Err()) })()
	defer func() {
		if err != nil {
			session.Close()
		}
	}()
	l := &leg{session: session, ended: make(chan struct{})}
	stopWatching := watch(session)
	stream, err := session.acceptNamed(noticesName)
	if err != nil {
		return nil, err
	}
	notices := bufio.NewReaderSize(stream, 256)
	if l.resume, err = awaitReady(notices, progress); err != nil {
		return nil, err
	}
	if l.data, err = session.acceptNamed(dataName); err != nil {
		return nil, err
	}
	if l.resume != nil {
		l.data.beginData()
		l.data.acknowledge() // The agent then knows that the connection is worth keeping.
	} else {
		stopWatching()
	}
	go func() {
		defer close(l.ended)
		for l.err == nil {
			_, l.err = awaitReady(notices, nil)
		}
	}()
	return l, nil
}

// watch ends the session as soon as it seems not to work, until stop is called. Starting again
// costs little, except on a connection that cannot be resumed.
func watch(session *Session) (stop func()) {
	done := make(chan struct{})
	session.OnSilence(func(bool) { session.fail(errSilent) })
	go func() {
		if err := dial.WatchRoute(session.RemoteAddr(), done, session.Done()); err != nil {
			session.fail(err)
		}
	}()
	return func() {
		session.OnSilence(nil)
		close(done)
	}
}

func (l *leg) close() {
	l.session.Close()
	<-l.ended
}

// awaitReady reads notices up to the one that says ready. It returns io.EOF if they end with no
// failure.
func awaitReady(notices *bufio.Reader, progress func(string)) (*resumeNotice, error) {
	for {
		var n notice
		switch err := readMessage(notices, &n); {
		case err != nil:
			return nil, err
		case n.Error != "":
			return nil, &Failure{n.Error, n.Message}
		case n.Ready:
			return n.Resume, nil
		case n.Progress != "" && progress != nil:
			progress(Printable(n.Progress, maxNotice))
		}
	}
}

// Wait returns when the other side is done with Data: nil if it took everything, and otherwise
// why not. After nil, Data may still hold something to read.
func (c *Connection) Wait() error {
	if c.resumable != nil {
		return c.waitResumable()
	}
	l := c.leg.Load()
	<-l.ended
	if errors.Is(l.err, io.EOF) {
		return nil
	}
	return l.err
}

func (c *Connection) waitResumable() error {
	r := c.resumable
	var err error
	var refusedWrite bool
	_ = r.mu.Await(context.Background(), func() bool { // It fails only with its context.
		err, refusedWrite = r.peerErr, r.refusedWrite
		return err != nil
	})
	_, fromAgent := errors.AsType[Code](err)
	switch {
	case errors.Is(err, finished) && !refusedWrite:
		return nil
	case errors.Is(err, ErrTimedOut):
		return &Failure{CannotResume, fmt.Sprintf("The connection was interrupted for longer than its resume timeout of %v.", c.timeout)}
	case !fromAgent:
		return err
	}
	// The gateway explains a code, with a remedy, once both ends have closed.
	r.Abort(Aborted)
	l := c.leg.Load()
	select {
	case <-l.ended:
		if failure, ok := errors.AsType[*Failure](l.err); ok {
			return failure
		}
	case <-time.After(lingerTimeout):
	}
	return &Failure{CutOff, "The connection was cut off before its end: " + err.Error() + "."}
}

// Close hangs up. Before Wait has returned, that is an abort.
func (c *Connection) Close() {
	if r := c.resumable; r != nil {
		// Otherwise the agent would keep the connection until its timeout.
		r.Abort(Aborted)
		ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
		defer cancel()
		_ = r.Wait(ctx) // The wait below has the same deadline.
		select {
		case <-c.leg.Load().ended:
		case <-ctx.Done():
		}
		r.end(ErrClosed, false)
		c.stopResuming()
	}
	c.leg.Load().close()
}
