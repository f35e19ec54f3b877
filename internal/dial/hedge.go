package dial

import (
	"context"
	"net"
	"time"
)

const (
	// HedgeInterval is short enough for a connection to be back within a second of its network.
	HedgeInterval = 400 * time.Millisecond
	// hedgeTimeout bounds each attempt but the first, and so the number that run at once.
	hedgeTimeout = 2 * time.Second
)

// hedgeKey has a context carry the number of its attempt.
type hedgeKey struct{}

// Hedge calls attempt, and again every HedgeInterval for as long as that first call has not returned.
// It returns the first success, or the first call's error, and discards any later success. By itself, a
// handshake that began during an outage would notice the network's return only seconds later.
func Hedge[T any](ctx context.Context, attempt func(context.Context) (T, error), discard func(T)) (T, error) {
	return HedgeAfter(ctx, HedgeInterval, attempt, discard)
}

// HedgeAfter is Hedge with another wait before the second call.
func HedgeAfter[T any](ctx context.Context, wait time.Duration, attempt func(context.Context) (T, error), discard func(T)) (T, error) {
	type result struct {
		value T
		err   error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, returned := make(chan result), make(chan struct{})
	defer close(returned)
	run := func(ctx context.Context, first bool) {
		value, err := attempt(ctx)
		if err != nil && !first {
			return
		}
		select {
		case results <- result{value, err}:
		case <-returned:
			if err == nil {
				discard(value)
			}
		}
	}
	go run(ctx, true)
	skipped, _ := ctx.Value(hedgeKey{}).(int)
	for n := skipped + 1; ; n, wait = n+1, HedgeInterval {
		select {
		case r := <-results:
			return r.value, r.err
		case <-time.After(wait):
			go func() {
				ctx, cancel := context.WithTimeout(context.WithValue(ctx, hedgeKey{}, n), hedgeTimeout)
				defer cancel()
				run(ctx, false)
			}()
		}
	}
}

// AfterFailures has Rotate skip an address for each attempt that has failed.
func AfterFailures(ctx context.Context, failures int) context.Context {
	if failures == 0 {
		return ctx
	}
	return context.WithValue(ctx, hedgeKey{}, failures)
}

// Rotate gives each further attempt of Hedge, or of AfterFailures, the next IP address of addr's host,
// because the first may be the one that has gone silent. In any other context it returns addr.
func Rotate(ctx context.Context, addr string) string {
	n, hedged := ctx.Value(hedgeKey{}).(int)
	host, port, err := net.SplitHostPort(addr)
	if !hedged || err != nil {
		return addr
	}
	ips, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return addr // Dialling reports it.
	}
	return net.JoinHostPort(ips[n%len(ips)], port)
}
