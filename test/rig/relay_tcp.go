package rig

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

func (l *Relay) relayTCP(accepted net.Conn) {
	client := accepted.(*net.TCPConn)
	conn, err := net.DialTimeout("tcp", *l.target.Load(), Timeout)
	if err != nil {
		Reset(client)
		return
	}
	server := conn.(*net.TCPConn)
	defer server.Close()

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	f := &flow{
		cut:         func() { Reset(client); Reset(server); cancel() },
		resetClient: func() { Reset(client) },
	}
	defer l.track(f)()
	var wg sync.WaitGroup
	wg.Go(func() { l.copyTCP(ctx, f, server, client) })
	wg.Go(func() { l.copyTCP(ctx, f, client, server) })
	wg.Wait()
}

// copyTCP carries one direction, with its clean or abrupt end.
func (l *Relay) copyTCP(ctx context.Context, f *flow, dst, src *net.TCPConn) {
	queue := make(chan packet, 32)
	var readErr error // set before queue is closed
	go func() {
		defer close(queue)
		var w wire
		buf := make([]byte, 64<<10)
		for readErr == nil {
			var n int
			n, readErr = src.Read(buf)
			if n > 0 {
				queue <- w.send(f, l.conditions.Load(), buf[:n])
			}
		}
	}()
	for p := range queue {
		if l.await(ctx, f, p.due) {
			if _, err := dst.Write(p.data); err != nil && l.await(ctx, f, time.Now()) {
				f.cut()
			}
		}
	}
	if l.await(ctx, f, time.Now()) && (!errors.Is(readErr, io.EOF) || dst.CloseWrite() != nil) {
		f.cut()
	}
}

// await waits until the flow may deliver what is due then. It returns false if
// the flow was cut.
func (l *Relay) await(ctx context.Context, f *flow, due time.Time) bool {
	for ctx.Err() == nil {
		wait := time.Until(due)
		if f.frozen.Load() {
			wait = 20 * time.Millisecond
		}
		if wait <= 0 {
			return true
		}
		time.Sleep(min(wait, 20*time.Millisecond))
	}
	return false
}

// Reset closes a connection so that its peer sees an error and not an end.
func Reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // It fails only if conn is closed already.
	conn.Close()
}
