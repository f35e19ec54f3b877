package main

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// warmUp lets windows open and pools fill. Its errors count, its speed does not.
	warmUp = 250 * time.Millisecond
	// pauseAfterError keeps a failing load from spinning.
	pauseAfterError = 10 * time.Millisecond
)

// transfer runs (*client).download or (*client).upload on one new connection,
// and returns bits a second up to the arrival of the last byte.
func transfer(addr string, d time.Duration, direction func(*client, time.Duration) (int, error)) (float64, error) {
	c, err := dial(addr, d)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	began := time.Now()
	size, err := direction(c, d)
	return float64(size) * 8 / time.Since(began).Seconds(), err
}

// A worker does one operation at a time. The number is different for each.
type worker interface {
	do(n uint64) error
	close()
}

// A visitor makes a new connection to an address for each operation.
type visitor string

func (v visitor) do(n uint64) error { return visit(string(v), n) }
func (visitor) close()              {}

// A regular keeps its connection, and replaces it only after an error.
type regular struct {
	addr string
	stay time.Duration
	op   func(c *client, n uint64) error
	conn *client
}

func (r *regular) do(n uint64) (err error) {
	if r.conn == nil {
		if r.conn, err = dial(r.addr, r.stay); err != nil {
			return err
		}
	}
	if err = r.op(r.conn, n); err != nil {
		r.close()
	}
	return err
}

func (r *regular) close() {
	if r.conn != nil {
		r.conn.Close()
		r.conn = nil
	}
}

func echo(c *client, n uint64) error { return c.exchange(wantEcho, n) }

// An outcome is what a load of many operations came to.
type outcome struct {
	perSecond float64
	// done counts all that succeeded, in warming up too.
	done float64
	// latencies are those of the operations that succeeded, in seconds.
	latencies []float64
	errs      tally
}

// repeat keeps workers busy for warmUp and then for d. It counts the
// operations that end within d.
func repeat(workers int, d time.Duration, hire func() worker) outcome {
	var (
		wg    sync.WaitGroup
		mu    sync.Mutex
		total outcome
	)
	from := time.Now().Add(warmUp)
	until := from.Add(d)
	for i := range workers {
		wg.Go(func() {
			w := hire()
			defer w.close()
			var own outcome
			// However late it starts, a worker does one operation.
			for n, began := uint64(i), time.Now(); n == uint64(i) || began.Before(until); n += uint64(workers) {
				err := w.do(n)
				if err != nil {
					own.errs.note(err)
					time.Sleep(pauseAfterError)
				} else {
					own.done++
				}
				ended := time.Now()
				if err == nil && ended.After(from) {
					// One that ends late is no part of the rate, but may be the slowest.
					own.latencies = append(own.latencies, ended.Sub(began).Seconds())
					if ended.Before(until) {
						own.perSecond += 1 / d.Seconds()
					}
				}
				began = ended
			}
			mu.Lock()
			defer mu.Unlock()
			total.perSecond += own.perSecond
			total.done += own.done
			total.latencies = append(total.latencies, own.latencies...)
			total.errs.merge(own.errs)
		})
	}
	wg.Wait()
	return total
}

// spread does the operations from 0 to count-1 once each, shared among workers.
// A worker stops at its third error, so that a dead tunnel does not cost count
// time-outs.
func spread(workers, count int, hire func() worker) tally {
	var (
		wg   sync.WaitGroup
		mu   sync.Mutex
		next atomic.Uint64
		errs tally
	)
	for range workers {
		wg.Go(func() {
			w := hire()
			defer w.close()
			var own tally
			for own.count < 3 {
				n := next.Add(1) - 1
				if n >= uint64(count) {
					break
				}
				own.note(w.do(n))
			}
			mu.Lock()
			defer mu.Unlock()
			errs.merge(own)
		})
	}
	wg.Wait()
	return errs
}

// A task is a worker that holds nothing.
type task func(n uint64) error

func (t task) do(n uint64) error { return t(n) }
func (task) close()              {}
