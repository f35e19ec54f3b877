package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/rig"
)

const (
	// probePause leaves the processors to the servers, and bounds what polling adds to a figure.
	probePause = time.Millisecond
	// readyPause is longer, because each question to an admin port is a new connection.
	readyPause = 10 * time.Millisecond
	// changePause keeps one change's status from being written during the next.
	changePause = 10 * time.Millisecond
)

// A change gives the subject a new service, and returns how long that took to
// serve at a proxy's address.
type change func(ip string) (time.Duration, error)

func timeChanges(n int, do change, ip string, record recorder) error {
	var took []float64
	for range n {
		d, err := do(ip)
		if err != nil {
			record(applyTail, tally{1, err})
			return fmt.Errorf("change %d of %d: %w", len(took)+1, n, err)
		}
		took = append(took, d.Seconds()*1e3)
		time.Sleep(changePause)
	}
	record(applyMedian, tally{}, median(took))
	record(applyTail, tally{}, quantile(took, 0.99))
	return nil
}

func (e *estate) changeHTTP(ip string) (time.Duration, error) {
	e.changes++
	name := fmt.Sprint("s", e.changes)
	w := e.subject(e.httpService(name))
	host := w.Host(name, estateDomain)
	p := prober{addr: net.JoinHostPort(ip, strconv.Itoa(e.HTTPPort))}
	defer p.close()
	if err := p.expect(host, http.StatusNotFound); err != nil {
		return 0, fmt.Errorf("before the change: %w", err)
	}
	return e.apply(w, func() error { return p.get(host) })
}

// changeTCP takes a port that nothing has used.
func (e *estate) changeTCP(ip string) (time.Duration, error) {
	s := e.tcpService(e.size + e.changes)
	e.changes++
	addr := net.JoinHostPort(ip, fmt.Sprint(s.ExternalPort))
	if err := visit(addr, 0); !errors.Is(err, syscall.ECONNREFUSED) {
		return 0, errors.Join(fmt.Errorf("%s did not refuse a connection before the change", addr), err)
	}
	return e.apply(e.subject(s), func() error { return visit(addr, 0) })
}

// apply probes while the PUT is under way, as a route can serve before its answer.
func (e *estate) apply(w *crds.RDEAgent, probe func() error) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(context.Background(), stall)
	defer cancel()
	put := make(chan error, 1)
	began := time.Now()
	go func() {
		_, _, err := e.api.Put(ctx, w, false)
		if put <- err; err != nil {
			cancel()
		}
	}()
	err := probe()
	for ; err != nil && ctx.Err() == nil; err = probe() {
		time.Sleep(probePause)
	}
	took := time.Since(began)
	return took, cmp.Or(<-put, err)
}

// awaitReady asks at a steady pace. rig.Poll backs off, which would blur the time.
func awaitReady(p *rig.Process, ask func() (string, error)) error {
	for began := time.Now(); ; time.Sleep(readyPause) {
		_, err := ask()
		if exited := p.Alive(); exited != nil || err == nil || time.Since(began) > rig.Timeout {
			return cmp.Or(exited, err)
		}
	}
}

// A prober asks for pages on one connection, for as long as that lasts.
type prober struct {
	addr string
	conn *client
}

func (p *prober) get(host string) (err error) {
	if p.conn == nil {
		if p.conn, err = dial(p.addr, 0); err != nil {
			return err
		}
	}
	if err = p.conn.get(host, 0); err != nil && !errors.As(err, new(statusError)) {
		p.close()
	}
	return err
}

// expect fails unless a host answers with the given error status.
func (p *prober) expect(host string, status int) error {
	err := p.get(host)
	if got := (statusError{}); errors.As(err, &got) && got.status == status {
		return nil
	}
	return errors.Join(fmt.Errorf("%s did not answer %d", host, status), err)
}

func (p *prober) close() {
	if p.conn != nil {
		p.conn.Close()
		p.conn = nil
	}
}
