package exchange

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/warren-rde/warren/test/rig"
)

// A Backend is one service of a workload. It checks what it gets, and signs its
// answers with its name.
type Backend struct {
	Name   string
	Ledger *Ledger
}

func (b Backend) parseOrder(line string) (o Order, err error) {
	if _, err := fmt.Sscan(line, &o.Service, &o.ID, &o.Up, &o.Down, &o.Pause, &o.Cut); err != nil {
		return o, err
	}
	b.Ledger.recordArrival(o.ID)
	if o.Service != b.Name {
		b.Ledger.recordError(o.ID, fmt.Errorf("%w: %s got what was meant for %s", errMisrouted, b.Name, o.Service))
	}
	return o, nil
}

// ServeHTTP states no length, so only Warren can tell a client of a cut.
func (b Backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o, err := b.parseOrder(r.Header.Get("Order"))
	if err == nil && r.Header.Get("Upgrade") != "" {
		b.serveWebSocket(w, r, o)
		return
	}
	if err == nil {
		err = verify(r.Body, content(o.ID, "up", o.Up))
	}
	if err != nil {
		b.Ledger.recordError(o.ID, err)
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header()["Saw-Forwarded-For"] = r.Header["X-Forwarded-For"]
	fmt.Fprint(w, signature(b.Name, o.ID))
	w.(http.Flusher).Flush()
	if err := send(w, o.download(), o.Pause); err != nil {
		b.Ledger.recordError(o.ID, err)
		panic(http.ErrAbortHandler)
	}
}

// ServeTCP returns once l is closed and its connections have ended.
func (b Backend) ServeTCP(l net.Listener) {
	_ = rig.Serve(l, func(conn net.Conn) { // Its error only says that l is closed.
		if b.serveStream(conn) != nil {
			rig.Reset(conn.(*net.TCPConn))
		}
	})
}

// serveStream echoes until the client half-closes, and then sends content of its own.
func (b Backend) serveStream(conn net.Conn) error {
	r := bufio.NewReader(conn)
	line, err := r.ReadString('\n')
	if err != nil {
		return err
	}
	o, err := b.parseOrder(line)
	if err != nil {
		return err
	}
	return b.answer(conn, r, o)
}

// answer signs, echoes the upload, and sends the download.
func (b Backend) answer(w io.Writer, upload io.Reader, o Order) error {
	_, err := io.WriteString(w, signature(b.Name, o.ID))
	if err == nil {
		err = verify(io.TeeReader(upload, w), content(o.ID, "up", o.Up))
	}
	if err == nil {
		err = send(w, o.download(), o.Pause)
	}
	b.Ledger.recordError(o.ID, err)
	return err
}
