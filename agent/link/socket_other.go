//go:build !linux

package link

import (
	"errors"
	"net"
	"os"
)

var errNotLinux = errors.New("warren-workspace runs only on Linux")

func peerUID(*net.UnixConn) (int, error)                  { return 0, errNotLinux }
func socketPair() (net.Conn, *os.File, error)             { return nil, nil, errNotLinux }
func writeWithFile(*net.UnixConn, []byte, *os.File) error { return errNotLinux }

type fileReader struct{ conn *net.UnixConn }

func (*fileReader) Read([]byte) (int, error)    { return 0, errNotLinux }
func (*fileReader) nextConn() (net.Conn, error) { return nil, errNotLinux }
func (*fileReader) close()                      {}
