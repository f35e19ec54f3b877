//go:build !linux && !darwin

package socket

import "net"

// rawIO is the portable fallback, which holds a small buffer while it waits.
type rawIO struct{}

func (rawIO) init(net.Conn) {}

func (rawIO) read(conn net.Conn, p []byte) (int, error) { return conn.Read(p) }

func (rawIO) readBuffer(conn net.Conn, size int) (*Buffer, error) { return plainRead(conn, size) }

func (rawIO) write(conn net.Conn, p []byte) (int, error) { return conn.Write(p) }

func (rawIO) tryWrite(net.Conn, []byte) int { return 0 }

func (rawIO) failed() (failed, afterEOF bool) { return false, false }

func (rawIO) limitUnsent() {}
