// Package socket adapts TCP connections to a proxy's needs: few system calls,
// no buffer while idle, and a reset that is never mistaken for a clean end.
package socket

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Conn is a TCP connection. One goroutine may read from it at a time.
type Conn struct {
	net.Conn
	sys    rawIO
	remote net.Addr

	onRelease, onClose atomic.Pointer[func()]
	resets             atomic.Bool
	watch              Watch

	// Owned by the reading goroutine.
	readAhead bool
	readSize  int
	ahead     *Buffer // read from the kernel, but not yet by the caller
	consumed  int     // bytes of ahead that the caller has read

	writeMu   sync.Mutex
	coalesced *Buffer // not nil during WriteCoalesced
	onWrite   func()
}

// Wrap takes over conn.
func Wrap(conn net.Conn) *Conn {
	c := &Conn{Conn: conn, remote: conn.RemoteAddr(), readSize: minRead}
	c.sys.init(conn)
	return c
}

// RemoteAddr returns the client's address.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetRemoteAddr records the address of a client behind a load balancer.
func (c *Conn) SetRemoteAddr(addr net.Addr) { c.remote = addr }

// Unread puts back bytes that were read too early. The next read returns them first.
func (c *Conn) Unread(p []byte) {
	if len(p) == 0 {
		return
	}
	b := NewBuffer(len(p))
	b.Append(p)
	if c.ahead != nil {
		b.Append(c.ahead.B[c.consumed:])
		c.ahead.Release()
	}
	c.ahead, c.consumed = b, 0
}

// ReadBuffer waits for data and returns up to limit bytes, in a Buffer that the
// caller releases.
func (c *Conn) ReadBuffer(limit int) (*Buffer, error) {
	if c.ahead != nil {
		n := min(limit, len(c.ahead.B)-c.consumed)
		b := NewBuffer(n)
		b.B = b.B[:c.copyReadAhead(b.B[:n])]
		return b, nil
	}
	b, err := c.sys.readBuffer(c.Conn, min(limit, c.readSize))
	if err != nil {
		return nil, err
	}
	c.readSize = nextSize(c.readSize, len(b.B))
	return b, nil
}

// Read implements io.Reader.
func (c *Conn) Read(p []byte) (int, error) {
	if c.ahead == nil {
		if !c.readAhead {
			return c.sys.read(c.Conn, p)
		}
		b, err := c.ReadBuffer(MaxRead)
		if err != nil {
			return 0, err
		}
		c.ahead, c.consumed = b, 0
	}
	return c.copyReadAhead(p), nil
}

func (c *Conn) copyReadAhead(p []byte) int {
	n := copy(p, c.ahead.B[c.consumed:])
	c.consumed += n
	if c.consumed == len(c.ahead.B) {
		c.ahead.Release()
		c.ahead = nil
	}
	return n
}

// TuneForMultiplexing tunes c for carrying many streams. Read then fetches all that has
// arrived at once, and the kernel queues little unsent data, so that a
// keystroke does not wait there behind megabytes of another stream.
func (c *Conn) TuneForMultiplexing() {
	c.readAhead = true
	c.sys.limitUnsent()
}

// Write implements io.Writer.
func (c *Conn) Write(p []byte) (int, error) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	if f := c.onWrite; f != nil {
		c.onWrite = nil
		f()
	}
	if c.coalesced != nil {
		c.coalesced.Append(p)
		return len(p), nil
	}
	return c.sys.write(c.Conn, p)
}

// TryWrite writes as much of p as the kernel takes at once, and returns how much.
// It must not overlap a Write.
func (c *Conn) TryWrite(p []byte) int {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	return c.sys.tryWrite(c.Conn, p)
}

// BeforeNextWrite has f called once, when the next Write begins.
func (c *Conn) BeforeNextWrite(f func()) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	c.onWrite = f
}

// WriteCoalesced writes p to w, a layer above c such as TLS, and sends all the records
// that this makes in one system call.
func (c *Conn) WriteCoalesced(w io.Writer, p []byte) error {
	b := NewBuffer(len(p) + len(p)/128 + 128)
	defer b.Release()
	c.writeMu.Lock()
	c.coalesced = b
	c.writeMu.Unlock()

	_, err := w.Write(p)

	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	c.coalesced = nil
	if err == nil {
		_, err = c.sys.write(c.Conn, b.B)
	}
	return err
}

// CloseWrite ends the sending direction cleanly.
func (c *Conn) CloseWrite() error {
	switch conn := c.Conn.(type) {
	case *net.TCPConn:
		return conn.CloseWrite()
	case *net.UnixConn:
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

// ResetOnClose says whether closing c, which the kernel also does when this
// process dies, reaches the peer as an error.
func (c *Conn) ResetOnClose(reset bool) {
	linger := -1
	if reset {
		linger = 0
	}
	if tcp, ok := c.Conn.(*net.TCPConn); ok && c.resets.Swap(reset) != reset {
		_ = tcp.SetLinger(linger) // This fails only on a closed connection.
	}
}

// OnRelease has f called once, by Release or Close.
func (c *Conn) OnRelease(f func()) { c.onRelease.Store(&f) }

// Release frees the slot that c takes up in a limit on connections, by calling the function of
// OnRelease.
func (c *Conn) Release() {
	if f := c.onRelease.Swap(nil); f != nil {
		(*f)()
	}
}

// OnClose has f called once by Close, after the functions of earlier calls.
func (c *Conn) OnClose(f func()) {
	all := f
	if earlier := c.onClose.Swap(nil); earlier != nil {
		all = func() { (*earlier)(); f() }
	}
	c.onClose.Store(&all)
}

// Close implements io.Closer.
func (c *Conn) Close() error {
	c.Release()
	if f := c.onClose.Swap(nil); f != nil {
		(*f)()
	}
	return c.Conn.Close()
}

// Abort closes c so that the peer sees an error.
func (c *Conn) Abort() {
	c.ResetOnClose(true)
	c.Close()
}

// Failed reports, without reading, whether the connection has broken.
// afterEOF tells that the peer had ended its data cleanly before that.
func (c *Conn) Failed() (failed, afterEOF bool) {
	return c.sys.failed()
}

// Socket returns c. For a type that embeds a Conn, it returns the embedded one.
func (c *Conn) Socket() *Conn { return c }

// Unwrap returns the Conn that conn is, or that carries conn's TLS records.
// It returns nil if there is none.
func Unwrap(conn net.Conn) *Conn {
	if layered, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = layered.NetConn()
	}
	c, _ := conn.(*Conn)
	return c
}
