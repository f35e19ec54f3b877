package tunnel

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/dial"
)

// maxNewAge is how long after opening a connection its opener may still ask an agent to make it. An
// agent remembers for longer which connections it has had, so it makes none twice.
const maxNewAge = time.Minute

// ErrTimedOut is the error of a connection for which its opener found no path in time.
var ErrTimedOut = fmt.Errorf("%w, and did not come back in time", ErrLost)

// ResumeConfig describes the end of a resumable connection that finds its paths.
type ResumeConfig struct {
	// Request started the first path.
	Request ResumeRequest
	// Redial returns a new path on which it has sent a request. After ErrLost it is called
	// again, and any other error ends the connection.
	Redial func(ctx context.Context, request ResumeRequest) (*Stream, error)
	// Timeout is how long the connection may be detached at a time.
	Timeout time.Duration
	// Detached, if set, bounds what it holds meanwhile.
	Detached *Detached
	// OnResuming, if set, is called when an interruption begins. Its result is called when
	// that is over, with nil if the connection has been resumed.
	OnResuming func() (done func(error))
}

// NewResumeRequest returns the request for a new connection's first path.
func NewResumeRequest(timeout time.Duration) ResumeRequest {
	request := ResumeRequest{Timeout: timeout, MayBeNew: true}
	rand.Read(request.Secret[:])
	return request
}

// A redialer finds the paths of one connection.
type redialer struct {
	ResumeConfig
	ctx    context.Context
	conn   *Resumable
	opened time.Time
	// cancel is set while resume is running. conn.mu guards it.
	cancel context.CancelFunc
}

// OpenResumable returns the connection whose first path is first. It is resumed until ctx ends.
func OpenResumable(ctx context.Context, first *Stream, config ResumeConfig) *Resumable {
	r := newResumable(first)
	d := &redialer{ResumeConfig: config, ctx: ctx, conn: r, opened: time.Now()}
	r.opener, r.owner = true, d.update
	r.attach(first, 0, 0, false)
	return r
}

// update acts on the connection's present state.
func (d *redialer) update() {
	r := d.conn
	if d.Detached != nil {
		d.Detached.update(r, "", nil)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.ended && d.cancel != nil:
		d.cancel()
	case !r.ended && r.path == nil && d.cancel == nil:
		var ctx context.Context
		ctx, d.cancel = context.WithTimeoutCause(d.ctx, d.Timeout, ErrTimedOut)
		go d.run(ctx, d.cancel)
	}
}

// run lasts as long as one interruption.
func (d *redialer) run(ctx context.Context, cancel context.CancelFunc) {
	defer cancel()
	done := func(error) {}
	if d.OnResuming != nil {
		done = d.OnResuming()
	}
	err := d.resume(ctx)
	if err != nil && ctx.Err() != nil {
		if err = context.Cause(ctx); !errors.Is(err, ErrLost) {
			err = lostError(err)
		}
	}
	if err != nil {
		d.conn.end(err, false)
	} else if err = d.conn.PeerErr(); errors.Is(err, finished) {
		err = nil
	}
	done(err)
}

// resume returns nil once the agent has answered on a new path.
func (d *redialer) resume(ctx context.Context) error {
	pause := backoff.Backoff{Min: 20 * time.Millisecond, Max: dial.HedgeInterval}
	for {
		if err := d.tryPath(ctx); !errors.Is(err, ErrLost) || !pause.Wait(ctx) {
			return err
		}
	}
}

func (d *redialer) tryPath(ctx context.Context) error {
	r, request := d.conn, d.nextRequest()
	path, err := d.Redial(ctx, request)
	if err != nil {
		return err
	}
	if !r.attach(path, request.Received, request.Sent, false) {
		path.Abort(Aborted)
		return net.ErrClosed // It has ended meanwhile.
	}
	d.update()
	result := ErrLost
	err = r.mu.Await(ctx, func() bool {
		if r.heard {
			result, d.cancel = nil, nil // The next loss starts another run.
		}
		return r.heard || r.path == nil
	})
	return cmp.Or(err, result)
}

// nextRequest needs a detached connection, whose offsets stand still.
func (d *redialer) nextRequest() ResumeRequest {
	r := d.conn
	r.mu.Lock()
	defer r.mu.Unlock()
	d.Request.Attempt++
	request := d.Request
	request.Sent, request.Received, request.WantsAck = r.acked, r.received, true
	// Only the wall clock runs while a laptop sleeps.
	young := max(time.Since(d.opened), time.Since(d.opened.Round(0))) < maxNewAge
	request.MayBeNew = young && r.acked == 0 && r.received == 0 && !r.readEOF && !r.closed && r.peerErr == nil
	request.StoppedReading = r.closed && !r.aborted() && !r.readEOF
	return request
}
