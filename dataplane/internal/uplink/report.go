package uplink

import (
	"context"
	"errors"
	"io"
	"maps"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/warren-rde/warren/internal/gatewaypb"
)

const (
	// An idle gateway sends empty reports, whose answers show that the replica is
	// still there. Together these two stay well within the gateway's lease.
	heartbeat     = time.Second
	answerTimeout = 4 * time.Second
	// perSession is added to answerTimeout for each session in a report.
	perSession     = 2 * time.Millisecond
	goodbyeTimeout = time.Second
)

var errNoAnswer = errors.New("the replica did not answer a report in time")

// A reporter keeps what the control plane should know of this gateway, and
// sends what has changed. Its setters never block.
type reporter struct {
	hello *gatewaypb.Hello
	wake  chan struct{}
	born  time.Time

	mu           sync.Mutex
	sessions     map[string]*gatewaypb.Session
	dirty        map[string]bool // by session ID; nil while there is no stream
	draining     bool
	listenErrors map[uint32]string
	wakes        map[string]uint64
	stateDirty   bool
}

func newReporter(hello *gatewaypb.Hello) *reporter {
	return &reporter{hello: hello, wake: make(chan struct{}, 1), born: time.Now(), sessions: map[string]*gatewaypb.Session{}, wakes: map[string]uint64{}}
}

// Millis returns a time as reports give it.
func (r *reporter) Millis(t time.Time) int64 { return t.Sub(r.born).Milliseconds() }

// Wake asks for a workload that sleeps in an epoch, until EndWake.
func (r *reporter) Wake(uid string, epoch uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old, asked := r.wakes[uid]; !asked || old != epoch {
		r.wakes[uid] = epoch
		r.touchState()
	}
}

// EndWake takes back a request for a workload if there is one.
func (r *reporter) EndWake(uid string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, asked := r.wakes[uid]; asked {
		delete(r.wakes, uid)
		r.touchState()
	}
}

// SetSession registers a session, or a change to it.
func (r *reporter) SetSession(session *gatewaypb.Session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if id := session.GetId(); !proto.Equal(session, r.sessions[id]) {
		r.sessions[id] = session
		r.touch(id)
	}
}

// EndSession unregisters a session if it is registered.
func (r *reporter) EndSession(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sessions[id] != nil {
		delete(r.sessions, id)
		r.touch(id)
	}
}

// SetDraining tells that the gateway is shutting down.
func (r *reporter) SetDraining() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.draining = true
	r.touchState()
}

// SetListenErrors tells, by port, why the gateway cannot listen.
func (r *reporter) SetListenErrors(reasons map[uint32]string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !maps.Equal(reasons, r.listenErrors) {
		r.listenErrors = reasons
		r.touchState()
	}
}

func (r *reporter) touchState() {
	r.stateDirty = true
	r.signal()
}

func (r *reporter) touch(id string) {
	if r.dirty != nil {
		r.dirty[id] = true
		r.signal()
	}
}

func (r *reporter) signal() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// next returns all that has changed, or for a new stream all there is.
func (r *reporter) next() *gatewaypb.ReportRequest {
	r.mu.Lock()
	defer r.mu.Unlock()
	req := &gatewaypb.ReportRequest{NowMillis: r.Millis(time.Now())}
	if r.dirty == nil {
		req.Hello, r.stateDirty = r.hello, true
		for _, session := range r.sessions {
			req.Sessions = append(req.Sessions, session)
		}
	}
	for id := range r.dirty {
		if session := r.sessions[id]; session != nil {
			req.Sessions = append(req.Sessions, session)
		} else {
			req.EndedSessionIds = append(req.EndedSessionIds, id)
		}
	}
	if r.stateDirty {
		req.State = &gatewaypb.GatewayState{Draining: r.draining, ListenErrors: r.listenErrors, Wakes: maps.Clone(r.wakes)}
	}
	r.dirty, r.stateDirty = map[string]bool{}, false
	return req
}

// report runs one stream until it fails or ctx ends. It calls registered when
// the first report has been stored.
func (r *reporter) report(ctx context.Context, client gatewaypb.GatewayServiceClient, registered func()) error {
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dirty = nil
	}()
	streamCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	watchdog := time.AfterFunc(answerTimeout, func() { cancel(errNoAnswer) })
	defer watchdog.Stop()
	stream, err := client.Report(streamCtx)
	if err != nil {
		return err
	}
	exchange := func(req *gatewaypb.ReportRequest, timeout time.Duration) error {
		watchdog.Reset(timeout)
		defer watchdog.Stop()
		err := stream.Send(req)
		if err == nil || errors.Is(err, io.EOF) { // Recv has the reason for that.
			_, err = stream.Recv()
		}
		if cause := context.Cause(streamCtx); err != nil && cause != nil {
			return cause
		}
		return err
	}

	for {
		req := r.next()
		if err := exchange(req, answerTimeout+perSession*time.Duration(len(req.Sessions)+len(req.EndedSessionIds))); err != nil {
			return err
		}
		if req.Hello != nil {
			registered()
		}
		select {
		case <-r.wake:
		case <-time.After(heartbeat):
		case <-ctx.Done():
			// Only a gateway that is exiting says goodbye, not one that is moving
			// to another replica.
			if errors.Is(context.Cause(ctx), errExiting) {
				return exchange(&gatewaypb.ReportRequest{Goodbye: true}, goodbyeTimeout)
			}
			return ctx.Err()
		}
	}
}
