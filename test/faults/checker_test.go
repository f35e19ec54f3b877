package faults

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

	"github.com/warren-rde/warren/internal/rig"
)

// errLoud stands for any error that is not harmful.
var errLoud = errors.New("a plain failure")

func wantVerdict(t *testing.T, got, want error) {
	t.Helper()
	if errors.Is(want, errLoud) && got != nil && !harmful(got) {
		return
	}
	if !errors.Is(got, want) || want != nil && !harmful(got) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func testOrder() order { return order{service: "a/web", id: rand.Text(), up: 20000, down: 30000} }

func bytesOf(r io.Reader) []byte {
	data, _ := io.ReadAll(r) // It is all in memory.
	return data
}

func flip(data []byte) []byte {
	data[len(data)-100] ^= 1
	return data
}

func listen(t *testing.T, serve func(net.Listener)) net.Conn {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var server sync.WaitGroup
	server.Go(func() { serve(l) })
	t.Cleanup(func() { l.Close(); server.Wait() })
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// Each answer is spoilt in one way, and then given to both kinds of client.
func TestCheckerJudgesAnswers(t *testing.T) {
	o := testOrder()
	o.up = 0
	signed := func(service, id string) []byte {
		return append([]byte(signature(service, id)), bytesOf(content(o.id, "down", o.down))...)
	}
	good := func() []byte { return signed(o.service, o.id) }
	for name, c := range map[string]struct {
		answer []byte
		abort  bool
		want   error
	}{
		"whole":               {answer: good()},
		"one bit flipped":     {answer: flip(good()), want: errCorrupt},
		"a piece missing":     {answer: slices.Delete(good(), 9000, 9100), want: errCorrupt},
		"one byte too many":   {answer: append(good(), 0), want: errCorrupt},
		"another workload":    {answer: signed("b/web", o.id), want: errMisrouted},
		"another service":     {answer: signed("a/api", o.id), want: errMisrouted},
		"another's answer":    {answer: signed(o.service, "other"), want: errMisrouted},
		"one byte short":      {answer: good()[:len(good())-1], want: errTruncated},
		"empty":               {want: errTruncated},
		"short, with a reset": {answer: good()[:9000], abort: true, want: errLoud},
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
			s, err := beginStream(conn, o)
			if err == nil {
				err = s.finish()
			}
			wantVerdict(t, err, c.want)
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
			_, err := request(t.Context(), &http.Transport{DisableKeepAlives: true}, server.URL, o)
			wantVerdict(t, err, c.want)
		})
	}
}

func TestCheckerJudgesUploads(t *testing.T) {
	o := testOrder()
	good := func() []byte { return bytesOf(content(o.id, "up", o.up)) }
	for name, c := range map[string]struct {
		backend string
		upload  []byte
		want    error
	}{
		"whole":           {o.service, good(), nil},
		"one bit flipped": {o.service, flip(good()), errCorrupt},
		"one byte short":  {o.service, good()[:o.up-1], errTruncated},
		"another service": {"a/api", good(), errMisrouted},
	} {
		t.Run(name+"/TCP", func(t *testing.T) {
			b := backend{c.backend, new(ledger)}
			conn := listen(t, b.serveTCP)
			fmt.Fprintf(conn, "%v\n%s", o, c.upload)
			_ = conn.(*net.TCPConn).CloseWrite()
			_, _ = io.Copy(io.Discard, conn) // However it ends, the backend has judged by then.
			wantVerdict(t, b.ledger.judge(o, nil), c.want)
		})
		t.Run(name+"/HTTP", func(t *testing.T) {
			b := backend{c.backend, new(ledger)}
			post(b, o, c.upload)
			wantVerdict(t, b.ledger.judge(o, nil), c.want)
		})
	}
}

func post(b backend, o order, body []byte) {
	r := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body))
	r.Header.Set("Order", o.String())
	b.ServeHTTP(httptest.NewRecorder(), r)
}

func TestCheckerCountsArrivals(t *testing.T) {
	o := testOrder()
	b := backend{o.service, new(ledger)}
	for _, want := range []error{errNotOnce, nil, errNotOnce} {
		wantVerdict(t, b.ledger.judge(o, nil), want)
		post(b, o, bytesOf(content(o.id, "up", o.up)))
	}
}

// Go's client repeats a GET if a connection that it reused breaks.
func TestCheckerSeesRetries(t *testing.T) {
	o := testOrder()
	o.up = 0
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
		backend{o.service, new(ledger)}.ServeHTTP(w, r)
	}))
	defer server.Close()
	transport := &http.Transport{MaxConnsPerHost: 1}
	for _, want := range []error{nil, errLoud} {
		_, err := request(t.Context(), transport, server.URL, o)
		wantVerdict(t, err, want)
	}
}

func TestCheckerJudgesStatus(t *testing.T) {
	for status, want := range map[int]error{http.StatusNotFound: errDisowned, http.StatusServiceUnavailable: errLoud} {
		resp := &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(""))}
		wantVerdict(t, verifyResponse(resp, testOrder()), want)
	}
}
