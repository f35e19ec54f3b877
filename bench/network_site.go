//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

// echoers is enough connections for a 99th percentile in a few seconds.
const echoers = 8

// A farSite has a gateway and its users at one end of the long link, and a
// workload at the other. The backend runs in this process, so that a stream can
// be counted where it arrives, and not where it enters the buffers.
type farSite struct {
	lab       *netlab.Lab
	rig       *rig.Rig
	near, far *netlab.Host
	backend   net.Listener
	agent     rig.Agent
	// direct and tunnelled both lead to the backend.
	direct, tunnelled string
	// received counts the bytes of streams that arrive at either end.
	received atomic.Int64
}

func newFarSite(lab *netlab.Lab, r *rig.Rig) (_ *farSite, err error) {
	s := &farSite{lab: lab, rig: r}
	if s.near, err = lab.AddHost(); err != nil {
		return nil, err
	}
	if s.far, err = lab.AddDistantHost(longLink); err != nil {
		return nil, err
	}
	in, err := installInLab(lab, r, s.near, s.near)
	if err != nil {
		return nil, err
	}
	const port = 7000 // The host is new, so any is free.
	front, token, err := in.expose(backend{tcpPort: port, httpPort: port + 1}, in.gateways[0])
	if err != nil {
		return nil, err
	}
	s.direct, s.tunnelled = fmt.Sprint(s.far.IP, ":", port), front.tcp
	s.agent = in.gateways[0].Agent(token)
	s.agent.Host = s.far.Host

	if s.backend, err = s.far.Listen(fmt.Sprint(":", port)); err != nil {
		return nil, err
	}
	go func() { _ = accept(s.backend, func(conn net.Conn) { serveTCP(counted{conn, &s.received}) }) }() // It ends with close.
	return s, nil
}

func (s *farSite) close() { s.backend.Close() }

type counted struct {
	net.Conn
	read *atomic.Int64
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if len(p) > messageSize { // Echoes are no part of the stream.
		c.read.Add(int64(n))
	}
	return n, err
}

func (s *farSite) dial(addr string, d time.Duration) (c *client, err error) {
	err = s.near.Do(func() error {
		c, err = dial(addr, d)
		return err
	})
	return c, err
}

// useAlgorithm sets TCP's congestion control at both ends, and checks that a new
// connection has it.
func (s *farSite) useAlgorithm(name string) error {
	if err := errors.Join(s.near.SetCongestionControl(name), s.far.SetCongestionControl(name)); err != nil {
		return err
	}
	c, err := s.dial(s.direct, 0)
	if err != nil {
		return err
	}
	defer c.Close()
	raw, err := c.Conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return err
	}
	var got string
	controlErr := raw.Control(func(fd uintptr) { got, err = unix.GetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION) })
	if got != name {
		return errors.Join(fmt.Errorf("TCP uses %q and not %s", got, name), err, controlErr)
	}
	return nil
}

// measure does one round of a row on a new tunnel, in which no backlog of an
// earlier stream can be left.
func (s *farSite) measure(row linkRow, w way, ramp, window time.Duration, record recorder) (err error) {
	if w.algorithm != "" {
		if err := s.useAlgorithm(w.algorithm); err != nil {
			return err
		}
	}
	addr := s.direct
	if w.contender != noTunnel {
		addr, s.agent.Transport = s.tunnelled, transports[w.contender]
		agent, err := s.rig.Connect(s.agent)
		if err != nil {
			return err
		}
		defer agent.Kill()
	}
	if err := rig.Poll(rig.Timeout, func() error { return visit(addr, 0) }); err != nil {
		return err
	}

	// The last connection is for the stream.
	conns := make([]*client, echoers+1)
	for i := range conns {
		if conns[i], err = s.dial(addr, ramp+2*window); err != nil {
			return err
		}
		defer rig.Reset(conns[i].Conn.(*net.TCPConn))
	}
	if row.loss > 0 {
		fault, lossErr := s.lab.Lose(row.loss, s.far)
		if lossErr != nil {
			return lossErr
		}
		defer func() { err = errors.Join(err, fault.Heal()) }()
	}
	echoes := func(when string, d time.Duration) {
		var hired atomic.Int32
		got := repeat(echoers, d, func() worker {
			c := conns[hired.Add(1)-1]
			return task(func(n uint64) error { return echo(c, n) })
		})
		record(row.echo(when, atMedian), got.errs, median(got.latencies)*1e3)
		record(row.echo(when, atTail), got.errs, quantile(got.latencies, 0.99)*1e3)
	}
	echoes(whenIdle, window/3)

	// The stream is cut when it has been measured. On a lossy link, emptying its
	// buffers could take minutes.
	stream, ended := conns[echoers], make(chan error, 1)
	stream.Conn = counted{stream.Conn, &s.received}
	go func() {
		_, err := row.direction(stream, ramp+window+stall)
		ended <- err
	}()
	time.Sleep(ramp)
	began, before := time.Now(), s.received.Load()
	echoes(whenBusy, window)
	rate := float64(s.received.Load()-before) * 8 / time.Since(began).Seconds()
	var errs tally
	select {
	case err := <-ended:
		errs.note(errors.Join(errors.New("the stream ended early"), err))
	default:
	}
	record(row.rate(), errs, rate/1e6)
	return nil
}
