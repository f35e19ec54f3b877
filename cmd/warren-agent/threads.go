package main

import (
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// threads runs the process on one thread, which carries gigabits. With more, each
// message that passes between goroutines wakes another, and that adds a fifth to a
// keystroke's time. Only a rush of new connections, each of which keeps a thread in
// the kernel for long, gains from a second.
type threads struct {
	calm *rate.Limiter

	mu      sync.Mutex
	rushing bool
	until   time.Time
}

const (
	// More than rushRate connections a second are a rush, until rushTail after the last.
	rushRate = 200
	rushTail = time.Second
)

// manageThreads returns what to call for each connection, or nil if the user has
// chosen a number or there is only one to have.
func manageThreads() func() {
	if os.Getenv("GOMAXPROCS") != "" || runtime.GOMAXPROCS(1) == 1 {
		return nil
	}
	return (&threads{calm: rate.NewLimiter(rushRate, rushRate)}).noteConnection
}

func (t *threads) noteConnection() {
	if t.calm.Allow() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.until = time.Now().Add(rushTail); !t.rushing {
		t.rushing = true
		runtime.GOMAXPROCS(2)
		time.AfterFunc(rushTail, t.calmDown)
	}
}

func (t *threads) calmDown() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if left := time.Until(t.until); left > 0 {
		time.AfterFunc(left, t.calmDown)
		return
	}
	t.rushing = false
	runtime.GOMAXPROCS(1)
}
