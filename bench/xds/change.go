package xds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/crds"
)

const (
	// probePause leaves the processors to the servers, and bounds what polling adds to a figure.
	probePause = time.Millisecond
	// changePause keeps one change's status from being written during the next.
	changePause = 10 * time.Millisecond
)

// A change gives the live RDEAgent a new service, and returns how long that took to
// serve at a proxy's address.
type change func(ip string) (time.Duration, error)

func (in *installation) timeChanges(count int, do change, ip string, out report.Column) {
	var times []float64
	for n := range count {
		took, err := do(ip)
		if err != nil {
			out.AddErrors(untilServed.P99(), err)
			in.t.Fatalf("change %d of %d: %v", n+1, count, err)
		}
		in.changes++
		times = append(times, report.Milliseconds(took))
		time.Sleep(changePause)
	}
	out.AddPercentiles(untilServed, times)
}

func (in *installation) changeHTTP(ip string) (time.Duration, error) {
	name := fmt.Sprint("s", in.changes)
	w := harness.LiveWorkload(in.Backend.HTTP(name))
	host := w.Host(name, harness.Domain)
	pool := load.NewPool(1, 0, fmt.Sprint(ip, ":", in.HTTPPort))
	defer pool.Close()
	if err := expectStatus(pool, host, http.StatusNotFound); err != nil {
		return 0, fmt.Errorf("before the change: %w", err)
	}
	return in.apply(w, func() error { return pool.Do(0, 0, load.Get(host, "")) })
}

// changeTCP takes a port that nothing has used.
func (in *installation) changeTCP(ip string) (time.Duration, error) {
	service := in.tcpService(in.Size + in.changes)
	addr := fmt.Sprint(ip, ":", service.ExternalPort)
	if err := load.EchoOnce(addr, 0); !errors.Is(err, syscall.ECONNREFUSED) {
		return 0, errors.Join(fmt.Errorf("%s did not refuse a connection before the change", addr), err)
	}
	return in.apply(harness.LiveWorkload(service), func() error { return load.EchoOnce(addr, 0) })
}

// tcpService has the nth port of the site's range.
func (in *installation) tcpService(n int) crds.Service {
	return in.Backend.TCP(fmt.Sprint("tcp", n), in.FirstTCPPort+n)
}

// apply probes while the PUT is under way, as a route can serve before its answer.
func (in *installation) apply(w *crds.RDEAgent, probe func() error) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(context.Background(), load.StallTimeout)
	defer cancel()
	put, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	put.Go(func() error { return harness.Put(in.API, w) })
	err := probe()
	for ; err != nil && ctx.Err() == nil; err = probe() {
		time.Sleep(probePause)
	}
	took := time.Since(began)
	return took, cmp.Or(put.Wait(), err)
}

// expectStatus fails unless a host answers with the given error status.
func expectStatus(pool *load.Pool, host string, status int) error {
	if err := pool.Do(0, 0, load.Get(host, "")); load.Status(err) != status {
		return errors.Join(fmt.Errorf("%s did not answer %d", host, status), err)
	}
	return nil
}
