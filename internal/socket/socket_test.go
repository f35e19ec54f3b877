package socket

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"runtime"
	"testing"
	"time"
)

func pair(t *testing.T) (*Conn, *net.TCPConn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	far, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	near, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close(); far.Close() })
	return Wrap(near), far.(*net.TCPConn)
}

func TestReadsKeepTheirOrder(t *testing.T) {
	c, far := pair(t)
	c.TuneForMultiplexing()
	want := make([]byte, 3<<20)
	_, _ = rand.Read(want)
	go func() {
		w := Wrap(far)
		_ = w.WriteCoalesced(w, want)
		far.Close()
	}()

	first := make([]byte, 10)
	if _, err := io.ReadFull(c, first); err != nil {
		t.Fatal(err)
	}
	c.Unread(first)
	b, err := c.ReadBuffer(4)
	if err != nil {
		t.Fatal(err)
	}
	got := bytes.NewBuffer(bytes.Clone(b.B))
	if _, err := Copy(got, c); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("got %d bytes, %v", got.Len(), err)
	}
}

func TestResetSeenByAWriteIsNoEndToTheReader(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the errors are Linux's")
	}
	for _, endsFirst := range []bool{false, true} {
		c, far := pair(t)
		if !endsFirst {
			_ = far.SetLinger(0)
		}
		far.Close()
		for err := error(nil); err == nil; time.Sleep(time.Millisecond) {
			_, err = c.Write([]byte("x"))
		}
		_, err := c.ReadBuffer(1)
		if failed, afterEOF := c.Failed(); !failed || afterEOF != endsFirst || errors.Is(err, io.EOF) != endsFirst {
			t.Errorf("ended first: %v; read %v, failed %v, after EOF %v", endsFirst, err, failed, afterEOF)
		}
	}
}
