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
	heartbeatInterval = time.Second
	answerTimeout     = 4 * time.Second
	// timeoutPerSession is added to answerTimeout for each session in a report.
	timeoutPerSession = 2 * time.Millisecond
	goodbyeTimeout    = time.Second
)

var errNoAnswer = errors.New("the replica did not answer a report in time")

// A reporter keeps what the control plane should know of this gateway, and
// sends what has changed. Its setters never block.
type reporter struct {
	hello   *gatewaypb.Hello
	changed chan struct{} // tells report that there is something to send
	started time.Time

	mu           sync.Mutex
	sessions     map[string]*gatewaypb.Session
	dirty        map[string]bool // by session ID; nil while there is no stream
	draining     bool
	listenErrors map[uint32]string
	wakes        map[string]uint64
	stateDirty   bool
}

func newReporter(hello *gatewaypb.Hello) *reporter {
	return &reporter{hello: hello, changed: make(chan struct{}, 1), started: time.Now(), sessions: map[string]*gatewaypb.Session{}, wakes: map[string]uint64{}}
}

// Millis returns a time as reports give it: in milliseconds since this gateway started.
func (r *reporter) Millis(t time.Time) int64 { return t.Sub(r.started).Milliseconds() }

// Wake asks the leader to wake a workload from its sleep in an epoch. The request stands until EndWake.
func (r *reporter) Wake(uid string, epoch uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old, requested := r.wakes[uid]; !requested || old != epoch {
		r.wakes[uid] = epoch
		r.markStateDirty()
	}
}

// EndWake withdraws the request to wake a workload, if there is one.
func (r *reporter) EndWake(uid string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, requested := r.wakes[uid]; requested {
		delete(r.wakes, uid)
		r.markStateDirty()
	}
}

// SetSession registers a session, or a change to it.
func (r *reporter) SetSession(session *gatewaypb.Session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if id := session.GetId(); !proto.Equal(session, r.sessions[id]) {
		r.sessions[id] = session
		r.markSessionDirty(id)
	}
}

// EndSession unregisters a session if it is registered.
func (r *reporter) EndSession(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sessions[id] != nil {
		delete(r.sessions, id)
		r.markSessionDirty(id)
	}
}

// SetDraining reports that the gateway is shutting down.
func (r *reporter) SetDraining() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.draining = true
	r.markStateDirty()
}

// SetListenErrors reports, by port, why the gateway cannot listen.
func (r *reporter) SetListenErrors(reasons map[uint32]string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !maps.Equal(reasons, r.listenErrors) {
		r.listenErrors = reasons
		r.markStateDirty()
	}
}

func (r *reporter) markStateDirty() {
	r.stateDirty = true
	r.signal()
}

func (r *reporter) markSessionDirty(id string) {
	if r.dirty != nil {
		r.dirty[id] = true
		r.signal()
	}
}

func (r *reporter) signal() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// nextReport returns all that has changed, or for a new stream the whole state.
func (r *reporter) nextReport() *gatewaypb.ReportRequest {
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
	send := func(req *gatewaypb.ReportRequest, timeout time.Duration) error {
		watchdog.Reset(timeout)
		defer watchdog.Stop()
		err := stream.Send(req)
		if err == nil || errors.Is(err, io.EOF) { // After io.EOF, Recv returns the reason.
			_, err = stream.Recv()
		}
		if cause := context.Cause(streamCtx); err != nil && cause != nil {
			return cause
		}
		return err
	}

	for {
		req := r.nextReport()
		if err := send(req, answerTimeout+timeoutPerSession*time.Duration(len(req.Sessions)+len(req.EndedSessionIds))); err != nil {
			return err
		}
		if req.Hello != nil {
			registered()
		}
		select {
		case <-r.changed:
		case <-time.After(heartbeatInterval):
		case <-ctx.Done():
			// Only a gateway that is exiting says goodbye, not one that is moving
			// to another replica.
			if errors.Is(context.Cause(ctx), errExiting) {
				return send(&gatewaypb.ReportRequest{Goodbye: true}, goodbyeTimeout)
			}
			return ctx.Err()
		}
	}
}
