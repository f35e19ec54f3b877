package tunnel

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warren-rde/warren/internal/dial"
	"github.com/warren-rde/warren/test/must"
)

// connectUser returns both ends of a user's connection to service.
func connectUser(t *testing.T, service *Stream) (*Connection, *UserConn) {
	userConns, done := make(chan *UserConn, 1), make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(done)
		userConn := must.Value(AcceptUser(w, r))
		userConns <- userConn
		userConn.Progress("waking\x1b[2J")
		_, _, _ = userConn.Splice(t.Context(), service)
		userConn.Finish(nil)
	}))
	server.Listener = wrappingListener{server.Listener}
	server.Start()
	defer server.Close()
	target := &url.URL{Scheme: "ws", Host: server.Listener.Addr().String()}
	var progress string
	conn := must.Value(Connect(t.Context(), func(ctx context.Context, _ *ResumeRequest) (*Session, error) {
		return DialConnect(ctx, func(context.Context) (net.Conn, error) { return net.Dial("tcp", target.Host) }, *target, nil, "t", nil)
	}, ConnectOptions{Progress: func(text string) { progress += text }}))
	t.Cleanup(func() {
		conn.Close()
		<-done
	})
	if progress != "waking[2J" {
		t.Errorf("the progress is %q", progress)
	}
	return conn, <-userConns
}

func TestASlowUserGetsTheEndAfterTheGatewayHasHungUp(t *testing.T) {
	p := webSocketPair(t, false)
	defer p.gateway.Close()
	defer p.agent.Close()
	opened, service := p.stream()
	conn, userConn := connectUser(t, opened)
	want := bytes.Repeat([]byte("x"), initialWindow/2)
	must.Value(service.Write(want))
	must.Value(0, errors.Join(service.Close(), conn.Data.CloseWrite(), conn.Wait()))
	userConn.Close()
	<-conn.leg.Load().session.Done()
	if got, err := io.ReadAll(conn.Data); err != nil || !bytes.Equal(got, want) {
		t.Errorf("read %d of %d bytes: %v", len(got), len(want), err)
	}
}

func TestAUserCannotFillAGatewaysMemory(t *testing.T) {
	p := webSocketPair(t, false)
	defer p.gateway.Close()
	defer p.agent.Close()
	opened, _ := p.stream()
	conn, userConn := connectUser(t, opened)
	// Nobody accepts this stream, so nothing is credited.
	stream := must.Value(conn.leg.Load().session.Open(t.Context(), "extra"))
	frame := newHeader(typeData, 0, stream.id, connectPool+minWindow+1)
	conn.leg.Load().session.transport.(*yamuxTransport).out.signal(frame)
	<-userConn.Done()
	if !errors.Is(userConn.session.Err(), errProtocol) {
		t.Errorf("the session ended with %v", userConn.session.Err())
	}
}

// Each copy of a request to resume would displace the path of the one before.
func TestSlowLinkCarriesOneRequestToResume(t *testing.T) {
	var dials, requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		time.Sleep(2 * dial.HedgeInterval)
		w.Header().Set(ErrorHeader, r.URL.Path)
		w.WriteHeader(http.StatusGone)
	}))
	defer server.Close()
	target := url.URL{Scheme: "ws", Host: server.Listener.Addr().String(), Path: "/service"}
	_, err := DialConnect(t.Context(), func(ctx context.Context) (net.Conn, error) {
		if dials.Add(1) == 1 {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return net.Dial("tcp", target.Host)
	}, target, nil, "t", &ResumeRequest{Attempt: 4})
	if failure, ok := errors.AsType[*Failure](err); !ok || failure.Reason != "/service/resume" || requests.Load() != 1 {
		t.Errorf("%d requests ended in %#v", requests.Load(), err)
	}
}
