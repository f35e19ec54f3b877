package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/warren-rde/warren/test/rig"
)

// A client of the TCP service starts with one message, whose first byte says
// what it wants.
const (
	// wantEcho has this and all later messages sent back.
	wantEcho = 'e'
	// wantOnce has this one sent back, and the connection closed.
	wantOnce = 'o'
	// wantDownload is followed by how long to send for, in nanoseconds.
	wantDownload = 'd'
	// wantUpload has the blocks that follow checked, and the verdict sent back.
	wantUpload = 'u'
)

// A backend is the workload at the far end of a tunnel.
type backend struct {
	tcpPort, httpPort int
}

// startBackend runs a backend, which listens on the host's 127.0.0.1 or its IP.
func startBackend(r *rig.Rig, host rig.Host) (backend, error) {
	port, err := r.Ports(2)
	if err != nil {
		return backend{}, err
	}
	args := backendArgs(port)
	if host.IP != "" && host.IP != "127.0.0.1" {
		args = append(args, host.IP)
	}
	p, err := startChild(r, host, args...)
	if err != nil {
		return backend{}, err
	}
	return backend{port, port + 1}, p.WaitLog("listening")
}

func backendArgs(port int) []string { return []string{"backend", strconv.Itoa(port), "127.0.0.1"} }

// runBackend takes the first of two ports, and the addresses to listen on.
func runBackend(args []string) error {
	if len(args) < 2 {
		return errors.New("usage: backend PORT IP [IP]")
	}
	port, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	failed := make(chan error)
	for _, ip := range args[1:] {
		for i, serve := range []func(net.Conn){serveTCP, serveHTTP} {
			l, err := rig.Listen(net.JoinHostPort(ip, strconv.Itoa(port+i)))
			if err != nil {
				return err
			}
			go func() { failed <- accept(l, serve) }()
		}
	}
	fmt.Println("listening")
	return <-failed
}

// accept serves until l fails. Services report no errors: their clients do.
func accept(l net.Listener, serve func(net.Conn)) error {
	for {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			serve(conn)
		}()
	}
}

func serveTCP(conn net.Conn) {
	message := make([]byte, messageSize)
	for {
		if _, err := io.ReadFull(conn, message); err != nil {
			return
		}
		switch message[0] {
		case wantDownload:
			_, _ = sendBlocks(conn, time.Duration(binary.BigEndian.Uint64(message[1:])))
			_, _ = io.Copy(io.Discard, conn) // At a close, two Envoys would drop what is still between them.
			return
		case wantUpload:
			fmt.Fprintln(conn, uploadVerdict(receiveBlocks(conn)))
			return
		}
		if _, err := conn.Write(message); err != nil || message[0] != wantEcho {
			return
		}
	}
}

func uploadVerdict(size int, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(size, " bytes intact")
}

// serveHTTP answers GET /N with the Nth page. It knows no more of HTTP than
// that, because net/http would take much of the processor from the tunnel.
func serveHTTP(conn net.Conn) {
	header := fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Type: application/octet-stream\r\nContent-Length: %d\r\n\r\n", pageSize)
	response := append([]byte(header), make([]byte, pageSize)...)
	lines := bufio.NewReaderSize(conn, 1024)
	for {
		line, err := lines.ReadSlice('\n')
		if err != nil {
			return
		}
		if rest, ok := bytes.CutPrefix(line, []byte("GET /")); ok {
			path, _, _ := bytes.Cut(rest, []byte(" "))
			n, _ := strconv.ParseUint(string(path), 10, 64) // The client notices a wrong page.
			copy(response[len(header):], excerpt(n, pageSize))
		} else if string(line) == "\r\n" {
			if _, err := conn.Write(response); err != nil {
				return
			}
		}
	}
}
