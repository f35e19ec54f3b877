package faults

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/warren-rde/warren/internal/rig"
)

// A ledger has what the backends saw of each exchange.
type ledger struct {
	mu       sync.Mutex
	receipts map[string]receipt // by ID
}

type receipt struct {
	arrivals int
	harm     error
}

func (l *ledger) arrived(id string) { l.update(id, func(r *receipt) { r.arrivals++ }) }

func (l *ledger) note(id string, err error) {
	if harmful(err) {
		l.update(id, func(r *receipt) { r.harm = fmt.Errorf("at the backend: %w", err) })
	}
}

func (l *ledger) update(id string, change func(*receipt)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.receipts == nil {
		l.receipts = map[string]receipt{}
	}
	r := l.receipts[id]
	change(&r)
	l.receipts[id] = r
}

func (l *ledger) receipt(id string) receipt {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.receipts[id]
}

// A backend is one service of a workload. It checks what it gets, and signs its
// answers with its name.
type backend struct {
	name   string
	ledger *ledger
}

// An order says what an exchange is to carry.
type order struct {
	service, id string
	up, down    int
	pause       time.Duration // after each chunk
}

func (o order) String() string {
	return fmt.Sprintf("%s %s %d %d %d", o.service, o.id, o.up, o.down, o.pause)
}

func (b backend) accept(line string) (o order, err error) {
	if _, err := fmt.Sscan(line, &o.service, &o.id, &o.up, &o.down, &o.pause); err != nil {
		return o, err
	}
	b.ledger.arrived(o.id)
	if o.service != b.name {
		b.ledger.note(o.id, fmt.Errorf("%w: %s got what was meant for %s", errMisrouted, b.name, o.service))
	}
	return o, nil
}

// ServeHTTP states no length, so only Warren can tell a client of a cut.
func (b backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o, err := b.accept(r.Header.Get("Order"))
	if err == nil {
		err = verify(r.Body, content(o.id, "up", o.up))
	}
	if err != nil {
		b.ledger.note(o.id, err)
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header()["Saw-Forwarded-For"] = r.Header["X-Forwarded-For"]
	fmt.Fprint(w, signature(b.name, o.id))
	w.(http.Flusher).Flush()
	_ = send(w, content(o.id, "down", o.down), o.pause) // The client learns of any error.
}

// serveTCP returns once l is closed and its connections have ended.
func (b backend) serveTCP(l net.Listener) {
	var conns sync.WaitGroup
	defer conns.Wait()
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		conns.Go(func() {
			if b.converse(conn) != nil {
				rig.Reset(conn.(*net.TCPConn))
			}
			conn.Close()
		})
	}
}

// converse echoes until the client half-closes, and then sends content of its own.
func (b backend) converse(conn net.Conn) error {
	r := bufio.NewReader(conn)
	line, err := r.ReadString('\n')
	if err != nil {
		return err
	}
	o, err := b.accept(line)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(conn, signature(b.name, o.id)); err != nil {
		return err
	}
	if err := verify(io.TeeReader(r, conn), content(o.id, "up", o.up)); err != nil {
		b.ledger.note(o.id, err)
		return err
	}
	return send(conn, content(o.id, "down", o.down), o.pause)
}
