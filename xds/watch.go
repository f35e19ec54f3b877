package xds

import (
	"slices"
	"strings"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
)

// maxPushes bounds what is remembered for a client that does not answer.
const maxPushes = 16

// A cause is the earliest reason that a response is due: the number of an update, and its time.
type cause struct {
	update uint64
	at     time.Time
}

// A push is a response that has not been answered.
type push struct {
	cause
	nonce uint64
	names []string
}

// A watch is one stream's subscription to one type.
type watch struct {
	names map[string]bool
	// prefixes are from names such as "*" and "hosts/*".
	prefixes []string
	// sent has the version of each resource that the client has.
	sent map[string]string

	// marked has the names to look at in the next response, and owed says that
	// there is to be one even if it is empty.
	marked map[string]bool
	owed   bool
	due    cause

	pushes []push
	// rejected has the names in refused responses that have not been sent again.
	rejected map[string]bool
}

// unknownVersion is in sent for a name that the client is to hear of, even if there is no such resource.
const unknownVersion = "?"

func newWatch() *watch { return &watch{names: map[string]bool{}, sent: map[string]string{}} }

func (w *watch) wants(name string) bool {
	return w.names[name] || slices.ContainsFunc(w.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func (w *watch) pending() bool { return w.owed || len(w.marked) > 0 }

func (w *watch) owe(why cause) {
	if !w.pending() {
		w.due = why
	}
	w.owed = true
}

func (w *watch) mark(name string, why cause) {
	if !w.pending() {
		w.due = why
	}
	if w.marked == nil {
		w.marked = map[string]bool{}
	}
	w.marked[name] = true
}

func glob(name string) (prefix string, ok bool) {
	return strings.TrimSuffix(name, "*"), name == "*" || strings.HasSuffix(name, "/*")
}

// subscribe has a name sent even if it was before, as the client may have dropped it.
func (w *watch) subscribe(name string, existing map[string]*discovery.Resource, why cause) {
	prefix, isGlob := glob(name)
	if !isGlob {
		w.names[name], w.sent[name] = true, unknownVersion
		w.mark(name, why)
		return
	}
	if w.owe(why); !slices.Contains(w.prefixes, prefix) {
		w.prefixes = append(w.prefixes, prefix)
	}
	for name := range existing {
		if strings.HasPrefix(name, prefix) {
			w.mark(name, why)
		}
	}
}

func (w *watch) unsubscribe(name string) {
	prefix, isGlob := glob(name)
	if !isGlob {
		delete(w.names, name)
		w.forget(name)
		return
	}
	w.prefixes = slices.DeleteFunc(w.prefixes, func(other string) bool { return other == prefix })
	for name := range w.sent {
		w.forget(name)
	}
}

func (w *watch) forget(name string) {
	if !w.wants(name) {
		delete(w.sent, name)
		delete(w.marked, name)
		delete(w.rejected, name)
	}
}

// take returns what the client lacks, and counts it as sent.
func (w *watch) take(existing map[string]*discovery.Resource) (changed []*discovery.Resource, removed []string) {
	for name := range w.marked {
		switch r := existing[name]; {
		case r.GetVersion() == w.sent[name] || !w.wants(name):
			continue
		case r == nil:
			removed = append(removed, name)
			delete(w.sent, name)
		default:
			changed = append(changed, r)
			w.sent[name] = r.GetVersion()
		}
		delete(w.rejected, name)
	}
	w.marked, w.owed = nil, false // A map that has been large is slow to go through.
	return changed, removed
}

func (w *watch) pushed(p push) {
	if n := len(w.pushes); n == maxPushes {
		w.pushes[n-1].nonce = p.nonce
		return
	}
	w.pushes = append(w.pushes, p)
}

// answer returns the pushes up to a nonce, which are then no longer waited for.
func (w *watch) answer(nonce uint64) (answered []push) {
	n := 0
	for n < len(w.pushes) && w.pushes[n].nonce <= nonce {
		n++
	}
	answered, w.pushes = w.pushes[:n], slices.Clone(w.pushes[n:])
	return answered
}
