package main

import (
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/test/rig"
)

// measureNewcomers starts gateways one after another. Checking and stopping one
// is seconds of idle waiting, so that overlaps with the next one's start.
func (e *estate) measureNewcomers(rounds int, record recorder) error {
	var leaving errgroup.Group
	var took, memory []float64
	var err error
	for round := 0; round < rounds && err == nil; round++ {
		var g *rig.Gateway
		if g, err = e.NewGateway(rig.Options{Host: rig.Host{IP: fmt.Sprint("127.0.1.", round+1)}}); err != nil {
			break
		}
		began := time.Now()
		if g.Process, err = e.rig.Start(g.Command); err != nil {
			break
		}
		if err = awaitReady(g.Process, func() (string, error) { return g.AdminGet("/readyz") }); err != nil {
			break
		}
		took = append(took, time.Since(began).Seconds())
		read := make(chan struct{})
		leaving.Go(func() error {
			err := e.routesLast(g)
			<-read
			return errors.Join(err, retire(g))
		})
		time.Sleep(settle)
		var size float64
		size, err = resident(g.Process)
		memory = append(memory, size/1e6)
		close(read)
	}
	var errs tally
	errs.note(leaving.Wait())
	if err != nil {
		return err
	}
	record(newcomerReady, errs, took...)
	record(newcomerMemory, tally{}, memory...)
	return nil
}

// routesLast asks for the last RDEAgent's host. An unknown one would get a 404,
// where this gets a 503 once the gateway has waited in vain for its agent.
func (e *estate) routesLast(g *rig.Gateway) error {
	p := prober{addr: g.Addr(e.HTTPPort)}
	defer p.close()
	return p.expect(e.member(e.size-1).Host("web", estateDomain), http.StatusServiceUnavailable)
}

// retire lets a gateway drain. One that was killed would stay in Envoy's list for a while.
func retire(g *rig.Gateway) error {
	if err := g.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	_, err := g.Wait()
	return err
}
