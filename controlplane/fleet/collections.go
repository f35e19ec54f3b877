package fleet

import (
	"cmp"
	"slices"
)

// An index lists the workloads that claim an identity or a port. Usually there is only one.
type index[K comparable] map[K][]*workload

func (x index[K]) add(key K, w *workload) { x[key] = append(x[key], w) }

func (x index[K]) remove(key K, w *workload) {
	x[key] = slices.DeleteFunc(x[key], func(other *workload) bool { return other == w })
	if len(x[key]) == 0 {
		delete(x, key)
	}
}

// oldest returns the claimant that wins, or nil if there is none.
func (x index[K]) oldest(key K) *workload {
	if len(x[key]) == 0 {
		return nil
	}
	return slices.MinFunc(x[key], byAge)
}

func byAge(a, b *workload) int {
	return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.modified, b.modified), cmp.Compare(a.uid, b.uid))
}

// A queue is first in, first out, and holds each item once at most.
type queue[T comparable] struct {
	items  []T
	queued map[T]bool
}

func (q *queue[T]) push(item T) {
	if q.queued == nil {
		q.queued = map[T]bool{}
	}
	if !q.queued[item] {
		q.queued[item] = true
		q.items = append(q.items, item)
	}
}

func (q *queue[T]) empty() bool { return len(q.items) == 0 }

func (q *queue[T]) pop() T {
	item := q.items[0]
	clear(q.items[:1])
	q.items = q.items[1:]
	delete(q.queued, item)
	return item
}

// setOrDelete keeps zero values out of a map.
func setOrDelete[K, V comparable](m map[K]V, key K, value V) {
	var zero V
	if value == zero {
		delete(m, key)
	} else {
		m[key] = value
	}
}
