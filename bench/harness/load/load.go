// Package load generates traffic of which every byte is checked, and has the backend
// that answers it. Both are lean, because they share the processors with what they measure.
package load

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Concurrency is how many workers a concurrent load has.
	Concurrency = 64
	// WarmUp lets windows open and pools fill. Its errors count, its speed does not.
	WarmUp = 250 * time.Millisecond
	// pauseAfterError keeps a failing load from spinning.
	pauseAfterError = 10 * time.Millisecond
)

// An Op is one operation of one of a load's workers. Each gets a different n.
type Op func(worker, n int) error

// A Result sums up a load of many operations.
type Result struct {
	PerSecond float64
	// Done counts all operations that succeeded, in warming up too.
	Done float64
	// Latencies are those of the operations that succeeded, in milliseconds.
	Latencies []float64
	Errs      []error
}

// Repeat keeps workers busy for WarmUp and then for d. It counts the operations that end within d.
func Repeat(workers int, d time.Duration, op Op) (total Result) {
	from := time.Now().Add(WarmUp)
	until := from.Add(d)
	results := make([]Result, workers)
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			var own Result
			// However late it starts, a worker does one operation.
			for n, began := worker, time.Now(); n == worker || began.Before(until); n += workers {
				err := op(worker, n)
				if err != nil {
					own.Errs = append(own.Errs, err)
					time.Sleep(pauseAfterError)
				} else {
					own.Done++
				}
				ended := time.Now()
				if err == nil && ended.After(from) {
					// An operation that ends late is no part of the rate, but may be the slowest.
					own.Latencies = append(own.Latencies, ended.Sub(began).Seconds()*1e3)
					if ended.Before(until) {
						own.PerSecond += 1 / d.Seconds()
					}
				}
				began = ended
			}
			results[worker] = own
		})
	}
	running.Wait()
	for _, r := range results {
		total = Result{total.PerSecond + r.PerSecond, total.Done + r.Done, append(total.Latencies, r.Latencies...), append(total.Errs, r.Errs...)}
	}
	return total
}

// RepeatOn is Repeat with a connection for each worker. The workers are spread over the addresses.
func RepeatOn(workers int, d time.Duration, op func(*Client, int) error, addrs ...string) Result {
	pool := NewPool(workers, d, addrs...)
	defer pool.Close()
	return Repeat(workers, d, func(worker, n int) error { return pool.Do(worker, n, op) })
}

// Connect keeps Concurrency workers busy with new connections.
func Connect(addr string, d time.Duration) Result {
	return Repeat(Concurrency, d, func(_, n int) error { return EchoOnce(addr, n) })
}

// Each does the operations from 0 to count-1 once each, shared among workers, and returns their
// errors. A worker stops at its third, so that a dead tunnel does not cost count time-outs.
func Each(workers, count int, op Op) []error {
	var next atomic.Int64
	errs := make([][]error, workers)
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			for len(errs[worker]) < 3 {
				n := int(next.Add(1)) - 1
				if n >= count {
					return
				}
				if err := op(worker, n); err != nil {
					errs[worker] = append(errs[worker], err)
				}
			}
		})
	}
	running.Wait()
	return slices.Concat(errs...)
}

// A Pool has a connection for each worker of a load, which it opens at first use.
type Pool struct {
	addrs    []string
	duration time.Duration
	clients  []*Client
}

// NewPool returns one for connections that are to be used for d.
func NewPool(workers int, d time.Duration, addrs ...string) *Pool {
	return &Pool{addrs, d, make([]*Client, workers)}
}

// Do calls op on a worker's connection. Any error but an HTTP status has the connection replaced.
func (p *Pool) Do(worker, n int, op func(*Client, int) error) (err error) {
	if p.clients[worker] == nil {
		if p.clients[worker], err = Dial(p.addrs[worker%len(p.addrs)], p.duration); err != nil {
			return err
		}
	}
	err = op(p.clients[worker], n)
	if err != nil && Status(err) == 0 {
		p.clients[worker].Close()
		p.clients[worker] = nil
	}
	return err
}

// Close closes the connections.
func (p *Pool) Close() {
	for _, c := range p.clients {
		if c != nil {
			c.Close()
		}
	}
}

// A Direction is (*Client).Download or (*Client).Upload.
type Direction func(*Client, time.Duration) (bytes int, err error)

// Transfer sends a stream for about d on a new connection. It returns its size,
// and its bits a second up to the arrival of the last byte.
func Transfer(addr string, d time.Duration, direction Direction) (bytes int, rate float64, err error) {
	c, err := Dial(addr, d)
	if err != nil {
		return 0, 0, err
	}
	defer c.Close()
	began := time.Now()
	bytes, err = direction(c, d)
	return bytes, float64(bytes) * 8 / time.Since(began).Seconds(), err
}
