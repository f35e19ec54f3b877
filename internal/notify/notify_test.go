package notify

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAwaitEndsWithItsConditionOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu Mutex
		count := 0
		results := make(chan error)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for _, want := range []int{2, 2, 3} {
			go func() { results <- mu.Await(ctx, func() bool { return count >= want }) }()
		}
		for range 2 {
			synctest.Wait()
			mu.Lock()
			count++
			mu.Broadcast()
			mu.Unlock()
		}
		for _, want := range []error{nil, nil, context.DeadlineExceeded} {
			if err := <-results; !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	})
}
