package tunnel

import (
	"bytes"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/test/rig"
)

// A corrupter spoils the last byte of each write, and of each read of a block.
type corrupter struct{ net.Conn }

func (c corrupter) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if len(p) == load.BlockSize && n > 0 {
		p[n-1]++
	}
	return n, err
}

func (c corrupter) Write(p []byte) (int, error) {
	p = bytes.Clone(p)
	if p[len(p)-1] != '\n' { // An upload's result has to get through.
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
	wg.Go(func() { _ = rig.Serve(l, serve) })
	t.Cleanup(func() {
		l.Close()
		wg.Wait()
	})
	return l.Addr().String()
}

// A udpCorrupter spoils the last byte of each datagram that it sends.
type udpCorrupter struct{ *net.UDPConn }

func (c udpCorrupter) WriteToUDPAddrPort(p []byte, to netip.AddrPort) (int, error) {
	p[len(p)-1]++
	return c.UDPConn.WriteToUDPAddrPort(p, to)
}

func listenUDP(t *testing.T, corrupt bool) string {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	var served load.UDPConn = conn
	if corrupt {
		served = udpCorrupter{conn}
	}
	var wg sync.WaitGroup
	wg.Go(func() { _ = load.ServeUDP(served) })
	t.Cleanup(func() {
		conn.Close()
		wg.Wait()
	})
	return conn.LocalAddr().String()
}

func TestEveryLoadNoticesAWrongByte(t *testing.T) {
	for _, l := range loads {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			run := func(wrap func(net.Conn) net.Conn) int {
				_, corrupt := wrap(nil).(corrupter)
				e := load.Endpoint{
					UDP:  listenUDP(t, corrupt),
					TCP:  listen(t, func(conn net.Conn) { load.ServeTCP(wrap(conn)) }),
					HTTP: listen(t, func(conn net.Conn) { load.ServeHTTP(wrap(conn)) }),
					Host: "localhost", PrivateHost: "localhost",
				}
				var table report.Table
				l.run(e, time.Millisecond, table.Column(l.name))
				r := report.Report{Out: t.Output()}
				r.Print(&table)
				return r.Failures
			}
			if errs := run(func(conn net.Conn) net.Conn { return conn }); errs > 0 {
				t.Errorf("a sound backend gave %d figures with errors", errs)
			}
			if errs := run(func(conn net.Conn) net.Conn { return corrupter{conn} }); errs == 0 {
				t.Error("wrong bytes gave no error")
			}
		})
	}
}
