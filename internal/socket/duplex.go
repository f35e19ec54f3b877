package socket

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"
)

// A Duplex is a TCP connection, with or without TLS, whose two directions end separately.
// Conn documents the methods.
type Duplex interface {
	io.WriteCloser
	ReadBuffer(limit int) (*Buffer, error)
	CloseWrite() error
	Failed() (failed, afterEOF bool)
	ResetOnClose(reset bool)
	Abort()
	RemoteAddr() net.Addr
	Socket() *Conn
}

// MaxRecord is the most data in one TLS record, and so in one read or write of TLS.
const MaxRecord = 16 << 10

// TLS is the server's end of TLS on a Conn.
type TLS struct {
	*Conn
	// Session is for the handshake.
	Session  *tls.Conn
	readSize int
}

// ServeTLS wraps raw, and does not start the handshake. If strict is set, the peer must end its
// data with TLS's close_notify, and a bare end of TCP, as when its process dies, is an error.
func ServeTLS(raw *Conn, config *tls.Config, strict bool) *TLS {
	return &TLS{Conn: raw, Session: tls.Server(tlsTransport{raw, strict}, config), readSize: minRead}
}

// A tlsTransport is what TLS sees of a Conn.
type tlsTransport struct {
	*Conn
	strict bool
}

var errTruncated = errors.New("the peer went away without ending its TLS")

func (c tlsTransport) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.strict && errors.Is(err, io.EOF) {
		err = errTruncated
	}
	return n, err
}

// SetWriteDeadline does nothing, because TLS would give a slow reader only five
// seconds to make room for the end of the data.
func (tlsTransport) SetWriteDeadline(time.Time) error { return nil }

// Read implements io.Reader.
func (t *TLS) Read(p []byte) (int, error) { return t.Session.Read(p) }

// ReadBuffer holds a small buffer while it waits.
func (t *TLS) ReadBuffer(limit int) (*Buffer, error) {
	b, err := plainRead(t.Session, min(limit, t.readSize, MaxRecord))
	if err == nil {
		t.readSize = min(nextSize(t.readSize, len(b.B)), MaxRecord)
	}
	return b, err
}

// Write implements io.Writer.
func (t *TLS) Write(p []byte) (int, error) {
	if err := t.WriteCoalesced(t.Session, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// CloseWrite ends the sending direction cleanly. Close alone does not.
func (t *TLS) CloseWrite() error {
	if err := t.Session.CloseWrite(); err != nil {
		return err
	}
	return t.Conn.CloseWrite()
}
