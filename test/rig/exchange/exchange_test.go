package exchange

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"github.com/warren-rde/warren/test/rig"
)

// errOrdinary stands for any error that is not a violation.
var errOrdinary = errors.New("a plain failure")

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if errors.Is(want, errOrdinary) && got != nil && !IsViolation(got) {
		return
	}
	if !errors.Is(got, want) || want != nil && !IsViolation(got) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func testOrder() Order { return Order{Service: "a/web", ID: rand.Text(), Up: 20000, Down: 30000} }

func bytesOf(r io.Reader) []byte {
	data, _ := io.ReadAll(r) // It is all in memory.
	return data
}

func flip(data []byte) []byte {
	data[len(data)-100] ^= 1
	return data
}

func listen(t *testing.T, handle func(net.Listener)) net.Conn {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var server sync.WaitGroup
	server.Go(func() { handle(l) })
	t.Cleanup(func() { l.Close(); server.Wait() })
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// Each answer is spoilt in one way, and then given to each kind of client.
func TestCheckerVerifiesAnswers(t *testing.T) {
	o := testOrder()
	o.Up = 0
	signed := func(service, id string) []byte {
		return append([]byte(signature(service, id)), bytesOf(content(o.ID, "down", o.Down))...)
	}
	good := func() []byte { return signed(o.Service, o.ID) }
	for name, c := range map[string]struct {
		answer []byte
		abort  bool
		want   error
	}{
		"whole":               {answer: good()},
		"one bit flipped":     {answer: flip(good()), want: errCorrupt},
		"a piece missing":     {answer: slices.Delete(good(), 9000, 9100), want: errCorrupt},
		"one byte too many":   {answer: append(good(), 0), want: errCorrupt},
		"another workload":    {answer: signed("b/web", o.ID), want: errMisrouted},
		"another service":     {answer: signed("a/api", o.ID), want: errMisrouted},
		"another's answer":    {answer: signed(o.Service, "other"), want: errMisrouted},
		"one byte short":      {answer: good()[:len(good())-1], want: ErrTruncated},
		"empty":               {want: ErrTruncated},
		"short, with a reset": {answer: good()[:9000], abort: true, want: errOrdinary},
	} {
		t.Run(name+"/TCP", func(t *testing.T) {
			conn := listen(t, func(l net.Listener) {
				conn, err := l.Accept()
				if err != nil {
					return
				}
				defer conn.Close()
				_, _ = conn.Write(c.answer) // The client may have seen enough.
				if c.abort {
					_, _ = io.Copy(io.Discard, conn)
					rig.Reset(conn.(*net.TCPConn))
					return
				}
				_ = conn.(*net.TCPConn).CloseWrite()
				_, _ = io.Copy(io.Discard, conn)
			})
			s, err := Begin(conn, o)
			if err == nil {
				err = s.Finish()
			}
			wantError(t, err, c.want)
		})
		t.Run(name+"/HTTP", func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = w.Write(c.answer)
				if c.abort {
					w.(http.Flusher).Flush()
					panic(http.ErrAbortHandler)
				}
			}))
			defer server.Close()
			_, err := Request(t.Context(), &http.Transport{DisableKeepAlives: true}, server.URL, o)
			wantError(t, err, c.want)
		})
		t.Run(name+"/WebSocket", func(t *testing.T) {
			url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				ws, err := websocket.Accept(w, r, nil)
				if err != nil {
					return
				}
				_ = ws.Write(r.Context(), websocket.MessageBinary, c.answer)
				if c.abort {
					_ = ws.CloseNow()
				} else {
					_ = ws.Close(websocket.StatusNormalClosure, "")
				}
			}))
			wantError(t, WebSocket(t.Context(), new(http.Transport), url, o), c.want)
		})
	}
}

func TestCheckerVerifiesUploads(t *testing.T) {
	o := testOrder()
	good := func() []byte { return bytesOf(content(o.ID, "up", o.Up)) }
	for name, c := range map[string]struct {
		backend string
		upload  []byte
		want    error
	}{
		"whole":           {o.Service, good(), nil},
		"one bit flipped": {o.Service, flip(good()), errCorrupt},
		"one byte short":  {o.Service, good()[:o.Up-1], ErrTruncated},
		"another service": {"a/api", good(), errMisrouted},
	} {
		t.Run(name+"/TCP", func(t *testing.T) {
			b := Backend{c.backend, new(Ledger)}
			conn := listen(t, b.ServeTCP)
			fmt.Fprintf(conn, "%v\n%s", o, c.upload)
			_ = conn.(*net.TCPConn).CloseWrite()
			_, _ = io.Copy(io.Discard, conn) // However it ends, the backend has recorded it by then.
			wantError(t, b.Ledger.Verify(o, nil), c.want)
		})
		t.Run(name+"/HTTP", func(t *testing.T) {
			b := Backend{c.backend, new(Ledger)}
			post(b, o, c.upload)
			wantError(t, b.Ledger.Verify(o, nil), c.want)
		})
	}
}

func post(b Backend, o Order, body []byte) {
	r := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body))
	r.Header.Set("Order", o.String())
	b.ServeHTTP(httptest.NewRecorder(), r)
}

func TestCheckerCountsArrivals(t *testing.T) {
	o := testOrder()
	b := Backend{o.Service, new(Ledger)}
	for _, want := range []error{errNotOnce, nil, errNotOnce} {
		wantError(t, b.Ledger.Verify(o, nil), want)
		post(b, o, bytesOf(content(o.ID, "up", o.Up)))
	}
}

// Go's client repeats a GET if a connection that it reused breaks.
func TestCheckerSeesRetries(t *testing.T) {
	o := testOrder()
	o.Up = 0
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
		Backend{o.Service, new(Ledger)}.ServeHTTP(w, r)
	}))
	defer server.Close()
	transport := &http.Transport{MaxConnsPerHost: 1}
	for _, want := range []error{nil, errOrdinary} {
		_, err := Request(t.Context(), transport, server.URL, o)
		wantError(t, err, want)
	}
}

func TestCheckerVerifiesStatus(t *testing.T) {
	for status, want := range map[int]error{http.StatusNotFound: ErrRejected, http.StatusServiceUnavailable: errOrdinary} {
		resp := &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(""))}
		wantError(t, verifyResponse(resp, testOrder()), want)
	}
}

// Only a cut makes an exchange fail. It is then a plain failure, which the backend sees too.
func TestCuts(t *testing.T) {
	clients := map[string]func(*testing.T, Backend, Order) error{
		"TCP": func(t *testing.T, b Backend, o Order) error {
			s, err := Begin(listen(t, b.ServeTCP), o)
			if err != nil {
				t.Fatal(err)
			}
			return s.Finish()
		},
		"HTTP": func(t *testing.T, b Backend, o Order) error {
			_, err := Request(t.Context(), &http.Transport{DisableKeepAlives: true}, serve(t, b), o)
			return err
		},
		"WebSocket": func(t *testing.T, b Backend, o Order) error {
			return WebSocket(t.Context(), new(http.Transport), serve(t, b), o)
		},
	}
	for name, client := range clients {
		for cut, want := range map[Cut]error{0: nil, ClientStopsSending: errOrdinary, ClientStopsReading: errOrdinary, BackendStopsSending: errOrdinary} {
			t.Run(fmt.Sprint(name, "/", cut), func(t *testing.T) {
				o := testOrder()
				o.Cut = cut
				b := Backend{o.Service, new(Ledger)}
				err := client(t, b, o)
				// A backend may have sent all before the client stops reading.
				if cut == ClientStopsSending || cut == BackendStopsSending {
					if err := rig.Poll(rig.Timeout, func() error { return awaitBroken(b.Ledger, o) }); err != nil {
						t.Error(err)
					}
				}
				wantError(t, b.Ledger.Verify(o, err), want)
				if cut == 0 && b.Ledger.Broken(o.ID) {
					t.Error("the backend took a whole exchange for a broken one")
				}
			})
		}
	}
}

func awaitBroken(l *Ledger, o Order) error {
	if !l.Broken(o.ID) {
		return errors.New("the backend has seen no cut")
	}
	return nil
}

func serve(t *testing.T, h http.Handler) (url string) {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}
