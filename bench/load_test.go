package main

import (
	"bytes"
	"errors"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// slowBuffer takes a second for each write.
type slowBuffer struct{ bytes.Buffer }

func (b *slowBuffer) Write(p []byte) (int, error) {
	time.Sleep(time.Second)
	return b.Buffer.Write(p)
}

func TestBlocksAreChecked(t *testing.T) {
	var sent slowBuffer
	synctest.Test(t, func(t *testing.T) {
		if size, err := sendBlocks(&sent, 1500*time.Millisecond); size != 3*blockSize || err != nil {
			t.Fatalf("sent %d bytes, error %v", size, err)
		}
	})
	good := sent.Bytes()
	if size, err := receiveBlocks(bytes.NewReader(good)); size != len(good) || err != nil {
		t.Fatalf("received %d of %d bytes, error %v", size, len(good), err)
	}
	flip := func(i int) []byte {
		bad := bytes.Clone(good)
		bad[i] ^= 0x10
		return bad
	}
	for name, bad := range map[string][]byte{
		"a wrong number":    flip(blockSize + 7),
		"a wrong mark":      flip(blockHeader - 1),
		"a wrong last byte": flip(len(good) - 1),
		"a lost byte":       slices.Concat(good[:100], good[101:]),
		"a lost block":      slices.Concat(good[:blockSize], good[2*blockSize:]),
		"an early end":      good[:2*blockSize],
	} {
		if _, err := receiveBlocks(bytes.NewReader(bad)); err == nil {
			t.Errorf("%s went unnoticed", name)
		}
	}
}

// A corrupter spoils the last byte of each write, and of each read of a block.
type corrupter struct{ net.Conn }

func (c corrupter) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if len(p) == blockSize && n > 0 {
		p[n-1]++
	}
	return n, err
}

func (c corrupter) Write(p []byte) (int, error) {
	p = bytes.Clone(p)
	if p[len(p)-1] != '\n' { // An upload's verdict has to get through.
		p[len(p)-1]++
	}
	return c.Conn.Write(p)
}

func listen(t *testing.T, serve func(net.Conn)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	wg.Go(func() { _ = accept(l, serve) })
	t.Cleanup(func() {
		l.Close()
		wg.Wait()
	})
	return l.Addr().String()
}

func TestEveryLoadNoticesAWrongByte(t *testing.T) {
	for _, l := range loads {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			run := func(wrap func(net.Conn) net.Conn) (all tally) {
				e := entrance{
					tcp:  listen(t, func(conn net.Conn) { serveTCP(wrap(conn)) }),
					http: listen(t, func(conn net.Conn) { serveHTTP(wrap(conn)) }),
					host: "localhost", privateHost: "localhost",
				}
				l.run(e, time.Millisecond, func(_ metric, errs tally, _ ...float64) { all.merge(errs) })
				return all
			}
			if errs := run(func(conn net.Conn) net.Conn { return conn }); errs.count > 0 {
				t.Errorf("a sound backend gave %d errors: %v", errs.count, errs.first)
			}
			if errs := run(func(conn net.Conn) net.Conn { return corrupter{conn} }); errs.count == 0 {
				t.Error("wrong bytes gave no error")
			}
		})
	}
}

func TestRepeatCountsOnlySuccessesAfterWarmUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Worker 0 succeeds every 100 ms, and worker 1 always fails.
		got := repeat(2, time.Second, func() worker {
			return task(func(n uint64) error {
				time.Sleep(100 * time.Millisecond)
				if n%2 == 1 {
					return errors.New("broken")
				}
				return nil
			})
		})
		if got.perSecond != 10 || median(got.latencies) != 0.1 || got.errs.count != 12 {
			t.Errorf("got %+v, want 10 a second, each in 0.1 s, and 12 errors", got)
		}
	})
}
