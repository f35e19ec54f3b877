package workqueue

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestOrderAndRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		var calls, failures []string
		q := New(ctx, Config[string]{
			Workers: 1, Timeout: time.Second, MinRetry: time.Minute, MaxRetry: time.Minute,
			Failed: func(item string, _ error) { failures = append(failures, item) },
			Reconcile: func(ctx context.Context, item string) (time.Duration, error) {
				retry := slices.Contains(calls, item)
				calls = append(calls, item)
				switch {
				case retry, item == "urgent":
					return 0, nil
				case item == "panics":
					panic("bad input")
				case item == "hangs":
					<-ctx.Done()
					return 0, errors.New("no answer")
				}
				return 10 * time.Minute, nil
			},
		})
		for _, item := range []string{"timer", "panics", "hangs", "timer", "urgent"} {
			q.Add(item, item == "urgent")
		}
		synctest.Wait()
		q.Run(ctx)
		if want := []string{"urgent", "timer", "panics", "hangs", "panics", "hangs", "timer"}; !slices.Equal(calls, want) {
			t.Errorf("the calls are %v, want %v", calls, want)
		}
		if want := []string{"panics", "hangs"}; !slices.Equal(failures, want) {
			t.Errorf("the failures are %v, want %v", failures, want)
		}
	})
}
