package load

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
	// wantUpload has the blocks that follow checked, and the result sent back.
	wantUpload = 'u'
)

// RunBackend serves TCP, UDP and HTTP until it fails. It takes the first of two ports, and the addresses to listen on.
func RunBackend(args []string) error {
	if len(args) < 2 {
		return errors.New("usage: backend PORT IP [IP]")
	}
	port, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	failed := make(chan error)
	for _, ip := range args[1:] {
		for i, serve := range []func(net.Conn){ServeTCP, ServeHTTP} {
			l, err := rig.Listen(net.JoinHostPort(ip, strconv.Itoa(port+i)))
			if err != nil {
				return err
			}
			go func() { failed <- rig.Serve(l, serve) }()
		}
		conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.ParseIP(ip), Port: port})
		if err != nil {
			return err
		}
		go func() { failed <- ServeUDP(conn) }()
	}
	fmt.Println("listening")
	return <-failed
}

// ServeTCP serves one client of the TCP service. Services report no errors: their clients do.
func ServeTCP(conn net.Conn) {
	message := make([]byte, MessageSize)
	for {
		if _, err := io.ReadFull(conn, message); err != nil {
			return
		}
		switch message[0] {
		case wantDownload:
			_, _ = SendBlocks(conn, time.Duration(binary.BigEndian.Uint64(message[1:])))
			_, _ = io.Copy(io.Discard, conn) // At a close, two Envoys would drop what is still between them.
			return
		case wantUpload:
			fmt.Fprintln(conn, uploadResult(ReceiveBlocks(conn)))
			return
		}
		if _, err := conn.Write(message); err != nil || message[0] != wantEcho {
			return
		}
	}
}

func uploadResult(size int, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(size, " bytes intact")
}

// ServeHTTP answers GET /N with the Nth page. It knows no more of HTTP than
// that, because net/http would take much of the processor from the tunnel.
func ServeHTTP(conn net.Conn) {
	header := fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Type: application/octet-stream\r\nContent-Length: %d\r\n\r\n", PageSize)
	response := append([]byte(header), make([]byte, PageSize)...)
	lines := bufio.NewReaderSize(conn, 1024)
	for {
		line, err := lines.ReadSlice('\n')
		if err != nil {
			return
		}
		if rest, ok := bytes.CutPrefix(line, []byte("GET /")); ok {
			path, _, _ := bytes.Cut(rest, []byte(" "))
			n, _ := strconv.ParseUint(string(path), 10, 31) // The client notices a wrong page.
			copy(response[len(header):], Page(int(n)))
		} else if string(line) == "\r\n" {
			if _, err := conn.Write(response); err != nil {
				return
			}
		}
	}
}
