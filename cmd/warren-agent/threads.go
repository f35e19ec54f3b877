package main

import (
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A threadScaler runs the process on one thread, which is enough for gigabits. With more threads,
// each message that passes between goroutines wakes another thread, and that adds a fifth to a
// keystroke's latency. Only a burst of new connections gains from a second thread, because each
// connection keeps a thread in the kernel for long.
type threadScaler struct {
	limiter *rate.Limiter

	mu      sync.Mutex
	inBurst bool
	until   time.Time
}

const (
	// More than burstRate connections a second are a burst, which ends burstCooldown after the
	// last of them.
	burstRate     = 200
	burstCooldown = time.Second
)

// manageThreads returns the function to call for each connection. It returns nil if the user has
// set GOMAXPROCS, or if the machine has only one processor.
func manageThreads() func() {
	if os.Getenv("GOMAXPROCS") != "" || runtime.GOMAXPROCS(1) == 1 {
		return nil
	}
	return (&threadScaler{limiter: rate.NewLimiter(burstRate, burstRate)}).noteConnection
}

func (t *threadScaler) noteConnection() {
	if t.limiter.Allow() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.until = time.Now().Add(burstCooldown)
	if !t.inBurst {
		t.inBurst = true
		runtime.GOMAXPROCS(2)
		time.AfterFunc(burstCooldown, t.endBurst)
	}
}

func (t *threadScaler) endBurst() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if left := time.Until(t.until); left > 0 {
		time.AfterFunc(left, t.endBurst)
		return
	}
	t.inBurst = false
	runtime.GOMAXPROCS(1)
}
