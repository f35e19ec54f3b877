package queue

import "time"

// A Backlog is what a queue holds.
type Backlog struct {
	// Items includes those that are leased, or not yet due.
	Items int
	// Overdue is how long the first has been waiting for a receiver.
	Overdue time.Duration
}

// Backlogs describes each queue that is not empty.
func (q *Queues) Backlogs() map[string]Backlog {
	q.mu.Lock()
	defer q.mu.Unlock()
	all := map[string]Backlog{}
	for _, e := range q.entries {
		b := all[e.work.Queue]
		b.Items++
		if e.index == 0 {
			b.Overdue = max(time.Since(e.due), 0)
		}
		all[e.work.Queue] = b
	}
	return all
}
