package tunnel

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/test/must"
)

// The state machine is tested in the package simulation. These tests use the real transports.

// A testAgent accepts resumable connections on any number of sessions.
type testAgent struct {
	table    *ResumeTable
	accepted chan *Resumable
	running  sync.WaitGroup
}

func newTestAgent(t *testing.T) *testAgent {
	a := &testAgent{table: NewResumeTable(slog.New(slog.DiscardHandler)), accepted: make(chan *Resumable, 2*maxDetached)}
	t.Cleanup(func() {
		a.table.Close()
		a.running.Wait()
	})
	return a
}

func (a *testAgent) serve(session *Session) {
	a.running.Go(func() {
		for path, err := session.Accept(); err == nil; path, err = session.Accept() {
			a.running.Go(func() {
				name, _ := path.ReadName() // Accept gets the error too.
				if conn := a.table.Accept(path, name, func() {}); conn != nil {
					a.accepted <- conn
				}
			})
		}
	})
}

// connect returns a new tunnel to the agent.
func (a *testAgent) connect(t *testing.T) pair {
	p := meshPair(t)
	t.Cleanup(p.gateway.Close)
	t.Cleanup(p.agent.Close)
	a.serve(p.agent)
	return p
}

func openPath(session *Session, target string, request ResumeRequest) *Stream {
	path := must.Value(session.Open(context.Background(), target))
	must.Value(0, path.WriteRequest(request))
	return path
}

// open returns both ends of a connection whose paths are on the sessions that next returns.
func (a *testAgent) open(t *testing.T, next func() *Session) (opener, agent *Resumable) {
	request := NewResumeRequest(time.Hour)
	opener = OpenResumable(t.Context(), openPath(next(), "service", request), ResumeConfig{
		Request: request, Timeout: testTimeout,
		Redial: func(ctx context.Context, request ResumeRequest) (*Stream, error) {
			path, err := next().Open(ctx, "service")
			if err == nil {
				_ = path.WriteRequest(request) // The connection gets the error.
			}
			return path, err
		},
	})
	return opener, <-a.accepted
}

func TestSplicesSurviveLostPaths(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, p pair) {
		a := newTestAgent(t)
		a.serve(p.agent)
		opener, agent := a.open(t, func() *Session { return p.gateway })
		client, front := tcpPair()
		back, service := tcpPair()
		var running sync.WaitGroup
		for end, conn := range map[*Resumable]net.Conn{opener: front, agent: back} {
			running.Go(func() {
				if _, _, err := end.Splice(socket.Wrap(conn)); err != nil {
					t.Error(err)
				}
			})
		}
		// Each end drops the path whenever it has received another piece.
		for end, ends := range map[*Resumable][2]*net.TCPConn{opener: {service, client}, agent: {client, service}} {
			data := make([]byte, 6<<20)
			rand.Read(data)
			must.Do(t, ends[1].SetDeadline(time.Now().Add(testTimeout)))
			running.Go(func() {
				_, err := ends[0].Write(data)
				if err := errors.Join(err, ends[0].CloseWrite()); err != nil {
					t.Error(err)
				}
			})
			running.Go(func() {
				var got bytes.Buffer
				var err error
				for err == nil {
					_, err = io.CopyN(&got, ends[1], 500_000)
					end.mu.Lock()
					if end.path != nil {
						end.detach()
					}
					end.mu.Unlock()
				}
				if !errors.Is(err, io.EOF) || !bytes.Equal(got.Bytes(), data) {
					t.Errorf("got %d bytes of %d, or other ones, and then %v", got.Len(), len(data), err)
				}
			})
		}
		running.Wait()
		must.Do(t, errors.Join(client.Close(), service.Close(), opener.Wait(t.Context())))
		must.Await(t, "an empty table", func() bool { return a.table.Len() == a.table.Detached.Len() })
		p.awaitDrained(t)
	})
}

func TestReaderLeavesAPathThatStallsInsideAFrame(t *testing.T) {
	a := newTestAgent(t)
	stalled, working := a.connect(t), a.connect(t)
	next := stalled.gateway
	opener, agent := a.open(t, func() (current *Session) {
		current, next = next, working.gateway
		return current
	})
	defer opener.Abort(Aborted)
	stalled.agent.transport.(*yamuxTransport).out.signal(newHeader(typeData, 0, opener.readPath().id, 1<<20))
	must.Await(t, "the frame's start", func() bool { return stalled.gateway.transport.(*yamuxTransport).in.filling.Load() != nil })

	stalled.gateway.DetachPaths()
	if stalled.gateway.Err() == nil {
		t.Fatal("the session lives on, and yamux has its stream locked")
	}
	must.Await(t, "the new path", func() bool { path := agent.readPath(); return path != nil && path.session == working.agent })
	must.Value(agent.Write([]byte("x")))
	if got := make([]byte, 2); must.Value(opener.Read(got)) != 1 || got[0] != 'x' {
		t.Errorf("read %q", got)
	}
}

// refusal returns the code with which the agent closes a path, or nil if it takes it.
func refusal(session *Session, target string, request ResumeRequest) error {
	request.WantsAck = true
	path := openPath(session, target, request)
	defer path.Abort(UpstreamLost)
	if err := path.AwaitAnswer(context.Background()); err != nil {
		return err
	}
	return path.PeerErr()
}

func TestOnlyItsOwnerResumesAConnection(t *testing.T) {
	a := newTestAgent(t)
	session := a.connect(t).gateway
	own := NewResumeRequest(time.Hour)
	own.User, own.Grant = "alice", []byte("grant")
	must.Do(t, refusal(session, "ssh:0", own))
	own.Attempt, own.MayBeNew = 5, false
	must.Do(t, refusal(session, "ssh:0", own))

	for name, c := range map[string]struct {
		target string
		change func(*ResumeRequest)
		want   Code
	}{
		"another secret":  {"ssh:0", func(r *ResumeRequest) { r.Secret[0]++ }, UnknownConnection},
		"another user":    {"ssh:0", func(r *ResumeRequest) { r.User = "bob" }, UnknownConnection},
		"a plain client":  {"ssh:0", func(r *ResumeRequest) { r.User, r.Grant, r.MayBeNew = "", nil, true }, UnknownConnection},
		"another service": {"ssh:22", func(*ResumeRequest) {}, UnknownConnection},
		"an old attempt":  {"ssh:0", func(r *ResumeRequest) { r.Attempt-- }, UpstreamLost},
	} {
		request := own
		c.change(&request)
		if err := refusal(session, c.target, request); !errors.Is(err, c.want) {
			t.Errorf("%s got %v, want %v", name, err, c.want)
		}
	}
	must.Do(t, refusal(session, "ssh:0", own))
	if len(a.accepted) != 1 {
		t.Errorf("the agent made %d connections", len(a.accepted))
	}
}

// detach makes a connection that keeps held bytes for replay, and loses its path.
func (a *testAgent) detach(t *testing.T, session *Session, user string, held int) (*Resumable, ResumeRequest) {
	request := NewResumeRequest(time.Hour)
	request.User, request.Grant = user, []byte("grant of "+user)
	path := openPath(session, "service", request)
	conn := <-a.accepted
	must.Value(conn.Write(make([]byte, held)))
	path.Abort(UpstreamLost)
	for !a.isDetached(conn) {
		if t.Context().Err() != nil || conn.PeerErr() != nil {
			t.Fatal("the connection was not kept:", conn.PeerErr())
		}
		time.Sleep(20 * time.Microsecond)
	}
	return conn, request
}

func (a *testAgent) isDetached(conn *Resumable) bool {
	a.table.Detached.mu.Lock()
	defer a.table.Detached.mu.Unlock()
	return a.table.Detached.byConn[conn] != nil
}

func TestOldestDetachedConnectionsGoFirst(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fit, held int
		user      func(i int) string
		// evictsBystander says that the limit also counts an older, idle connection of another user.
		evictsBystander bool
	}{
		"of a user":     {maxDetachedPerUser, 0, func(int) string { return "alice" }, false},
		"of a workload": {maxDetached - 1, 0, func(i int) string { return fmt.Sprint("user", i%8) }, true},
		"by memory":     {16, 1<<20 + minWindow, func(int) string { return "alice" }, false},
		"by grants":     {15, 0, func(i int) string { return fmt.Sprintf("%2039d", i) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newTestAgent(t)
			p := a.connect(t)
			bystander, bystanderRequest := a.detach(t, p.gateway, "bystander", 0)
			oldest, request := a.detach(t, p.gateway, c.user(0), c.held)
			for i := 1; i < c.fit; i++ {
				a.detach(t, p.gateway, c.user(i), c.held)
			}
			if n := a.table.Detached.Len(); n != c.fit+1 {
				t.Fatalf("%d connections are kept, want %d", n, c.fit+1)
			}
			a.detach(t, p.gateway, c.user(c.fit), c.held)
			if c.evictsBystander {
				oldest, bystander, request = bystander, oldest, bystanderRequest
			}
			must.Do(t, oldest.Wait(t.Context()))
			must.Do(t, bystander.PeerErr())
			// It is not made a second time, and both ends learn why.
			request.Attempt++
			must.Await(t, "its removal", func() bool { return a.table.Len() == c.fit+1 })
			if err := refusal(p.gateway, "service", request); !errors.Is(err, Evicted) || !errors.Is(oldest.PeerErr(), Evicted) {
				t.Errorf("the opener got %v, and the service %v", err, oldest.PeerErr())
			}
		})
	}
}

func TestDetachedConnectionsUseUpCredit(t *testing.T) {
	a := newTestAgent(t)
	p := a.connect(t)
	a.table.Detached.ShareBudget(p.agent)
	a.detach(t, p.gateway, "alice", 1<<20+minWindow)
	nearlySpent := budget{borrowed: poolSize - 1<<20 - 100, detached: p.agent.out.detached}
	if got := nearlySpent.available(0); got != minWindow+100 {
		t.Errorf("a new stream may send %d bytes", got)
	}
	a.table.Detached.Revoke([]string{Digest("grant of alice")})
	must.Await(t, "the credit's return", func() bool { return nearlySpent.available(0) == minWindow+100+1<<20 })
}

func FuzzResumeHeader(f *testing.F) {
	f.Add(new(NewResumeRequest(time.Hour)).headerValue())
	f.Add((&ResumeRequest{Attempt: 3, Sent: 1, Received: 2, Agent: AgentKey(AgentState{}), User: "root", Grant: []byte("x")}).headerValue())
	f.Add((&ResumeRequest{Sent: -1}).headerValue())
	f.Add((&ResumeRequest{Attempt: 1, Agent: strings.Repeat("ssh ", 8)}).headerValue())
	f.Fuzz(func(t *testing.T, value string) {
		r, err := ParseResumeHeader(value)
		if err != nil {
			return
		}
		if r.User != "" || r.Grant != nil || strings.ContainsAny(r.Agent, " \n") || min(r.Sent, r.Received, int64(r.Timeout)) < 0 {
			t.Errorf("a user got %+v past the gateway", r)
		}
		if again, err := ParseResumeHeader(r.headerValue()); err != nil || again.headerValue() != r.headerValue() {
			t.Errorf("%+v came back as %+v, %v", r, again, err)
		}
	})
}

func TestNothingIsKeptForAnEndThatHasClosed(t *testing.T) {
	a := newTestAgent(t)
	p := a.connect(t)
	opener, agent := a.open(t, func() *Session { return p.gateway })
	defer opener.Close()
	must.Value(opener.Write(make([]byte, initialWindow)))
	agent.Close()
	must.Await(t, "the Close", func() bool { return opener.PeerErr() != nil })
	opener.mu.Lock()
	defer opener.mu.Unlock()
	if held := opener.replay.end - opener.replay.start; held > 0 {
		t.Errorf("%d bytes are kept outside every budget", held)
	}
}

func TestUnconfirmedConnectionIsKeptBriefly(t *testing.T) {
	a := newTestAgent(t)
	session := a.connect(t).gateway
	for _, confirm := range []bool{false, true} {
		path := openPath(session, "service", NewResumeRequest(time.Hour))
		conn := <-a.accepted
		if confirm {
			path.acknowledge()
		}
		path.Abort(UpstreamLost)
		must.Await(t, "its detachment", func() bool { return a.isDetached(conn) })
		conn.mu.Lock()
		timeout := conn.detachedTimeout(time.Hour)
		conn.mu.Unlock()
		if (timeout == time.Hour) != confirm {
			t.Errorf("confirmed %v, it is kept for %v", confirm, timeout)
		}
	}
}

// A gateway credits and drops the data for an opener that has closed, which then seems to be behind.
func TestOpenerThatHasStoppedReadingDeliversTheRest(t *testing.T) {
	a := newTestAgent(t)
	session, request := a.connect(t).gateway, NewResumeRequest(time.Hour)
	first := openPath(session, "service", request)
	conn := <-a.accepted
	must.Value(conn.Write(make([]byte, minWindow)))
	session.transport.sendCredit(first.id, minWindow)
	first.Abort(UpstreamLost)
	must.Await(t, "its detachment", func() bool { return a.isDetached(conn) })

	request.Attempt++
	if err := refusal(session, "service", request); !errors.Is(err, ErrLost) {
		t.Errorf("a request for data that is gone got %v", err)
	}
	request.StoppedReading = true
	second := openPath(session, "service", request)
	must.Value(second.Write([]byte("the rest")))
	second.Close()
	must.Do(t, conn.SetDeadline(time.Now().Add(testTimeout)))
	if got, err := io.ReadAll(conn); err != nil || string(got) != "the rest" {
		t.Errorf("the service got %q and %v", got, err)
	}
}
