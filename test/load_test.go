//go:build e2e

package test

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// TestLoad is not parallel, because it would starve the package's other tests of
// processor time, socket memory or descriptors.
func TestLoad(t *testing.T) {
	for _, p := range paths {
		t.Run(p.name, func(t *testing.T) {
			t.Run("ShellStaysResponsiveBesideAnUpload", func(t *testing.T) { throttledUpload(t, p.start(t)) })
			t.Run("StalledReadersBlockNoOthers", func(t *testing.T) { stalledReaders(t, p.start(t)) })
			t.Run("AbortedStreamsLeakNothing", func(t *testing.T) { abortedStreams(t, p.start(t)) })
			t.Run("8000Connections", func(t *testing.T) { manyConnections(t, p.start(t)) })
		})
	}
}

func throttledUpload(t *testing.T, in *install) {
	const size, slowPart = 1 << 30, 4 << 20
	p, sshd := newPairServer(t), startSSHD(in)
	w, relay := in.exposeVia(p.Service, tcpService("ssh", sshd.Port))
	shell := sshd.session(w.addr("ssh"))
	client, server := p.pair(w.addr("pair"))
	// Each end fails only when it has made no progress for a long time.
	progress := func(conn net.Conn) error { return conn.SetDeadline(time.Now().Add(rig.Timeout)) }

	// The link starts slow, so that queues fill, and speeds up to finish in time.
	relay.Set(rig.Conditions{Rate: 2 << 20})
	sent, received := crc32.NewIEEE(), crc32.NewIEEE()
	var group errgroup.Group
	group.Go(func() error {
		block := make([]byte, 1<<20)
		rand.Read(block)
		for i := range size / len(block) {
			binary.BigEndian.PutUint64(block, uint64(i))
			if _, err := io.MultiWriter(client, sent).Write(block); err != nil {
				return err
			}
			_ = progress(client) // The next write fails too.
		}
		return client.CloseWrite()
	})
	group.Go(func() error {
		for total := 0; ; total += slowPart {
			if n, err := io.CopyN(received, server, slowPart); errors.Is(err, io.EOF) {
				return equal("the size", total+int(n), size)
			} else if err := errors.Join(err, progress(server)); err != nil {
				return err
			}
			relay.Set(rig.Conditions{Rate: 200 << 20})
		}
	})
	done := make(chan error, 1)
	go func() { done <- group.Wait() }()

	for {
		must.Do(t, shell.echo(shortTimeout))
		select {
		case err := <-done:
			must.Do(t, err)
			rigtest.Expect(t, "the checksum", received.Sum32(), sent.Sum32())
			rigtest.Expect(t, "the number of tunnels", w.connections(), 1)
			return
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func stalledReaders(t *testing.T, in *install) {
	const (
		readers = 100
		// The stated bound on unread data. The heap also holds garbage, by default
		// as much again, and buffers that are not full.
		unread = readers*(16<<10) + 64<<20
		heap   = 3 * unread
	)
	p := newPairServer(t)
	w := in.expose(p.Service)
	before := map[*rig.Gateway]float64{}
	for _, g := range in.gateways() {
		before[g] = in.metric(g, "go_memstats_heap_inuse_bytes")
	}

	var written atomic.Int64
	var clients []*net.TCPConn
	for range readers {
		client, server := p.pair(w.addr("pair"))
		must.Do(t, errors.Join(client.SetReadBuffer(64<<10), server.SetWriteBuffer(64<<10), server.SetDeadline(time.Time{})))
		clients = append(clients, client)
		go flood(server, func(n int) { written.Add(int64(n)) }) //nolint:errcheck // It ends with the test.
	}
	for last := int64(-1); last != written.Load(); time.Sleep(time.Second) {
		// The kernel's socket buffers take a few MiB for each connection.
		last = written.Load()
		if last > readers*(32<<20) {
			t.Fatalf("%d MiB were written and none read, yet the writers go on", last>>20)
		}
	}

	for _, g := range in.gateways() {
		if grown := in.metric(g, "go_memstats_heap_inuse_bytes") - before[g]; grown > heap || before[g] == 0 {
			t.Errorf("the heap of %s grew from %.0f by %.0f bytes, want at most %d", g.Name, before[g], grown, heap)
		}
	}
	client, server := p.pair(w.addr("pair"))
	must.Do(t, sendAll(server, client))
	must.Do(t, sendAll(client, server))

	// A stalled stream goes on when its reader does.
	must.Do(t, clients[0].SetDeadline(time.Now().Add(rig.Timeout)))
	_, err := io.CopyN(io.Discard, clients[0], 16<<20)
	must.Do(t, err)
}

func abortedStreams(t *testing.T, in *install) {
	w := in.expose(echoService(t))
	must.Do(t, inParallel(10_000, func(i int) error {
		conn, err := dialFrom("", w.addr("echo"))
		if err != nil {
			return err
		}
		defer rig.Reset(conn)
		// Abort at each stage: unopened, with data under way, and established.
		switch i % 3 {
		case 1:
			_, err = io.WriteString(conn, nonce())
		case 2:
			err = echo(conn)
		}
		return err
	}))
	holdOpen(t, w, 1000)
}

func manyConnections(t *testing.T, in *install) {
	const n = 8000
	// This process holds both ends of each connection.
	var limit syscall.Rlimit
	must.Do(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	if limit.Cur < 2*n+500 {
		rigtest.Missing(t, fmt.Sprintf("the limit of %d open files is too low", limit.Cur))
	}
	holdOpen(t, in.expose(echoService(t)), n)
}

// holdOpen opens n connections, and uses each again while all are open.
func holdOpen(t *testing.T, w *workload, n int) {
	conns := make([]*net.TCPConn, n)
	defer func() {
		for _, conn := range conns {
			if conn != nil {
				rig.Reset(conn) // It leaves no port in TIME_WAIT.
			}
		}
	}()
	must.Do(t, inParallel(n, func(i int) (err error) {
		if conns[i], err = dialFrom("", w.addr("echo")); err != nil {
			return err
		}
		return echo(conns[i])
	}))
	must.Do(t, w.entry.WaitMetric(float64(n), "warren_gateway_connections", "protocol=tcp"))
	must.Do(t, inParallel(n, func(i int) error {
		return echo(conns[i])
	}))
	rigtest.Expect(t, "the number of tunnels", w.connections(), 1)
}
