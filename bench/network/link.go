//go:build linux

package network

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

// echoers is enough connections for a 99th percentile in a few seconds.
const echoers = 8

var longLink = netlab.Link{Rate: 100e6, Delay: 50 * time.Millisecond, Queue: 50 * time.Millisecond}

// A linkRow is one transfer over the long link, with echoes beside it.
type linkRow struct {
	name, label string
	loss        int // in per cent, each way
	direction   load.Direction
}

var linkRows = []linkRow{
	{"link-down", "down", 0, (*load.Client).Download},
	{"link-up", "up", 0, (*load.Client).Upload},
	{"lossy-down", "1% loss, down", 1, (*load.Client).Download},
	{"lossy-up", "1% loss, up", 1, (*load.Client).Upload},
}

func (r linkRow) metrics() (rate, idleEcho, busyEcho report.Metric) {
	return report.Rate(r.label+": one stream", "Mbit/s"), report.Cost(r.label+": echo idle", "ms"), report.Cost(r.label+": echo beside the stream", "ms")
}

// A variant is a system with one of TCP's congestion controls. QUIC has its own.
type variant struct{ system, algorithm string }

func (v variant) String() string {
	if v.algorithm == "" {
		return v.system
	}
	return v.system + " (" + v.algorithm + ")"
}

func measureLink(b *harness.Bench) {
	rows := slices.DeleteFunc(slices.Clone(linkRows), func(r linkRow) bool { return !b.Rows.Has(r.name) })
	available, err := os.ReadFile("/proc/sys/net/ipv4/tcp_available_congestion_control")
	if len(rows) == 0 || !b.Check("listing congestion controls", err) {
		return
	}
	algorithms := harness.Filter(strings.Fields(string(available))).Select("cubic", "bbr")
	var variants []variant
	for _, algorithm := range algorithms {
		variants = append(variants, variant{harness.NoTunnel, algorithm}, variant{harness.WarrenWSS, algorithm})
	}
	variants = slices.DeleteFunc(append(variants, variant{system: harness.WarrenQUIC}), func(v variant) bool { return !b.Systems.Has(v.system) })

	// A round trip here is a thousand times loopback's, so everything takes longer.
	ramp, window := 3*b.Duration, 4*b.Duration
	b.Paragraph("The workload is behind a link of %d Mbit/s with a round trip of %v and a drop-tail queue of %v; the user is beside the gateway. "+
		"Down is from the workload to the user. Loss is random and in both directions. TCP's congestion control is in brackets; QUIC has quic-go's own. "+
		"Each stream has a new tunnel, and is measured at its receiver for %v after %v. Echoes are 64 bytes on %d other connections. "+
		"The columns without a tunnel show what the link itself does.",
		longLink.Rate/1e6, 2*longLink.Delay, longLink.Queue, window, ramp, echoers)
	var table report.Table
	b.Trial(func(t *harness.Trial) {
		site := newSite(t)
		for range b.Rounds {
			for _, row := range rows {
				for _, v := range variants {
					site.measure(row, v, ramp, window, table.Column(v.String()))
				}
			}
		}
	})
	for _, row := range rows {
		for _, v := range variants {
			if row.loss == 0 && v.system != harness.NoTunnel {
				addLinkTargets(&table, row, v, algorithms)
			}
		}
	}
	b.Print(&table)
}

// addLinkTargets holds QUIC to each of TCP's algorithms.
func addLinkTargets(table *report.Table, row linkRow, v variant, algorithms []string) {
	column := table.Column(v.String())
	rate, idle, busy := row.metrics()
	for _, algorithm := range algorithms {
		if v.algorithm == algorithm || v.algorithm == "" {
			column.LimitRatio(rate, variant{harness.NoTunnel, algorithm}.String(), 0.8)
		}
	}
	for _, statistic := range []func(report.Metric) report.Metric{report.Metric.Median, report.Metric.P99} {
		got := column.Cell(statistic(busy)).Over(column.Cell(statistic(idle)))
		table.Targets = append(table.Targets, report.Target{Name: v.String() + " against idle: " + statistic(busy).Label, Got: got, AtMost: true, Limit: 2, Unit: "×"})
	}
}

// A site has a gateway and its users at one end of the long link, and a
// workload at the other. The backend runs in this process, so that a stream can
// be counted where it arrives, and not where it enters the buffers.
type site struct {
	t         *harness.Trial
	lab       *netlab.Lab
	near, far *netlab.Host
	agent     rig.Agent
	// direct and tunnelled both lead to the backend.
	direct, tunnelled string
	// received counts the bytes of streams that arrive at either end.
	received atomic.Int64
}

func newSite(t *harness.Trial) *site {
	const port = 7000 // The host is new, so any is free.
	lab, hosts := t.NewLab(1)
	s := &site{t: t, lab: lab, near: hosts[0], far: must.Get(lab.AddDistantHost(longLink))(t)}
	in := install(t, lab, s.near, s.near.Host)
	endpoint, agent := in.Expose(harness.Backend{Port: port}, in.Gateways[0])
	agent.Host = s.far.Host
	s.agent, s.direct, s.tunnelled = agent, fmt.Sprint(s.far.IP, ":", port), endpoint.TCP

	backend := must.Get(s.far.Listen(fmt.Sprint(":", port)))(t)
	t.CleanupErr(backend.Close)
	go func() { _ = rig.Serve(backend, func(conn net.Conn) { load.ServeTCP(countingConn{conn, &s.received}) }) }() // It ends with the trial.
	return s
}

type countingConn struct {
	net.Conn
	read *atomic.Int64
}

func (c countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if len(p) > load.MessageSize { // Echoes are no part of the stream.
		c.read.Add(int64(n))
	}
	return n, err
}

func (s *site) dial(addr string, d time.Duration) (c *load.Client) {
	must.Do(s.t, s.near.Do(func() (err error) {
		c, err = load.Dial(addr, d)
		return err
	}))
	return c
}

// useAlgorithm sets TCP's congestion control at both ends, and checks that a new connection has it.
func (s *site) useAlgorithm(name string) {
	must.Do(s.t, errors.Join(s.near.SetCongestionControl(name), s.far.SetCongestionControl(name)))
	c := s.dial(s.direct, 0)
	defer c.Close()
	must.Do(s.t, must.Get(c.Conn.(*net.TCPConn).SyscallConn())(s.t).Control(func(fd uintptr) {
		if got := must.Get(unix.GetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION))(s.t); got != name {
			s.t.Fatalf("TCP uses %q and not %s", got, name)
		}
	}))
}

// measure does one round of a row on a new tunnel, in which no backlog of an earlier stream can be left.
func (s *site) measure(row linkRow, v variant, ramp, window time.Duration, out report.Column) {
	if v.algorithm != "" {
		s.useAlgorithm(v.algorithm)
	}
	addr := s.direct
	if v.system != harness.NoTunnel {
		addr, s.agent.Transport = s.tunnelled, harness.Transport(v.system)
		defer must.Get(s.t.Connect(s.agent))(s.t).Kill()
	}
	s.t.Eventually(func() error { return load.EchoOnce(addr, 0) })

	// The last connection is for the stream.
	conns := make([]*load.Client, echoers+1)
	for i := range conns {
		conns[i] = s.dial(addr, ramp+2*window)
		defer rig.Reset(conns[i].Conn.(*net.TCPConn))
	}
	if row.loss > 0 {
		fault := must.Get(s.lab.Lose(row.loss, s.far))(s.t)
		defer func() { must.Do(s.t, fault.Heal()) }()
	}
	measureEchoes := func(m report.Metric, d time.Duration) {
		got := load.Repeat(echoers, d, func(worker, n int) error { return conns[worker].Echo(n) })
		out.AddPercentiles(m, got.Latencies, got.Errs...)
	}
	rate, idle, busy := row.metrics()
	measureEchoes(idle, window/3)

	// The stream is cut when it has been measured. On a lossy link, emptying its buffers could take minutes.
	stream, ended := conns[echoers], make(chan error, 1)
	stream.Conn = countingConn{stream.Conn, &s.received}
	go func() {
		_, err := row.direction(stream, ramp+window+load.StallTimeout)
		ended <- err
	}()
	time.Sleep(ramp)
	began, before := time.Now(), s.received.Load()
	measureEchoes(busy, window)
	out.Add(rate, float64(s.received.Load()-before)*8/time.Since(began).Seconds()/1e6)
	if len(ended) > 0 {
		out.AddErrors(rate, errors.Join(errors.New("the stream ended early"), <-ended))
	}
}
