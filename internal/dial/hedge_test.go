package dial

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type countedConn struct{ open *atomic.Int32 }

func (c countedConn) Close() { c.open.Add(-1) }

func TestHedgeNoticesTheNetworksReturn(t *testing.T) {
	for _, outage := range []time.Duration{0, time.Second, 9 * time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			const handshake, timeout = 500 * time.Millisecond, 10 * time.Second
			var open atomic.Int32
			began := time.Now()
			conn, err := Hedge(t.Context(), func(ctx context.Context) (countedConn, error) {
				ctx, cancel := context.WithTimeout(ctx, timeout)
				defer cancel()
				if time.Since(began) < outage {
					<-ctx.Done()
					return countedConn{}, ctx.Err()
				}
				time.Sleep(handshake) // It succeeds even if another has done so meanwhile.
				open.Add(1)
				return countedConn{&open}, nil
			}, countedConn.Close)
			switch took := time.Since(began); {
			case outage > timeout && (took != timeout || !errors.Is(err, context.DeadlineExceeded)):
				t.Errorf("during an outage it returned %v after %v", err, took)
			case outage < timeout && (err != nil || took > outage+HedgeInterval+handshake):
				t.Errorf("after an outage of %v it returned %v after %v", outage, err, took)
			case err == nil:
				conn.Close()
			}
			time.Sleep(timeout)
			if n := open.Load(); n != 0 {
				t.Errorf("%d connections were left open", n)
			}
		})
	}
}

func TestHedgeAfterHurriesOnlyTheSecondAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const wait = 100 * time.Millisecond
		var attempts atomic.Int32
		began := time.Now()
		_, err := HedgeAfter(t.Context(), wait, func(ctx context.Context) (countedConn, error) {
			if attempts.Add(1) < 3 {
				<-ctx.Done()
			}
			return countedConn{new(atomic.Int32)}, ctx.Err()
		}, countedConn.Close)
		if took := time.Since(began); err != nil || took != wait+HedgeInterval {
			t.Errorf("the third attempt returned %v after %v", err, took)
		}
	})
}
