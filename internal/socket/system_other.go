//go:build !linux && !darwin

package socket

import "net"

// system is the portable fallback, which holds a small buffer while it waits.
type system struct{}

func (system) init(net.Conn) {}

func (system) read(conn net.Conn, p []byte) (int, error) { return conn.Read(p) }

func (system) take(conn net.Conn, size int) (*Buffer, error) { return plainRead(conn, size) }

func (system) write(conn net.Conn, p []byte) (int, error) { return conn.Write(p) }

func (system) offer(net.Conn, []byte) int { return 0 }

func (system) failed() (failed, afterEOF bool) { return false, false }

func (system) limitUnsent() {}
