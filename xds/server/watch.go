package server

import (
	"slices"
	"strings"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/warren-rde/warren/xds"
)

// maxPushes bounds what is remembered for a client that does not answer.
const maxPushes = 16

// A trigger is the number and time of the update that made a response necessary.
type trigger struct {
	update uint64
	at     time.Time
}

// A push is a response that has not been acknowledged.
type push struct {
	trigger
	nonce uint64
	names []string
}

// A watch is one stream's subscription to one type.
type watch struct {
	names map[string]bool
	// prefixes are from names such as "*" and "hosts/*".
	prefixes []string
	// withheld, unless it is empty, starts the names of resources that the client would not understand.
	withheld string
	// sent has the version of each resource that the client has.
	sent map[string]string

	// marked has the names to look at in the next response, and mustRespond means that
	// a response is due even if it is empty.
	marked      map[string]bool
	mustRespond bool
	due         trigger

	pushes []push
	// rejected has the names that the client rejected and that have not been sent again since.
	rejected map[string]bool
}

// unknownVersion matches no real version, so the client is sent the resource or its removal.
const unknownVersion = "?"

func newWatch() *watch { return &watch{names: map[string]bool{}, sent: map[string]string{}} }

func (w *watch) wants(name string) bool {
	if w.withheld != "" && strings.HasPrefix(name, w.withheld) {
		return false
	}
	return w.names[name] || slices.ContainsFunc(w.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func (w *watch) pending() bool { return w.mustRespond || len(w.marked) > 0 }

func (w *watch) requireResponse(cause trigger) {
	if !w.pending() {
		w.due = cause
	}
	w.mustRespond = true
}

func (w *watch) mark(name string, cause trigger) {
	if !w.pending() {
		w.due = cause
	}
	if w.marked == nil {
		w.marked = map[string]bool{}
	}
	w.marked[name] = true
}

// subscribe sends a resource again even if it was sent before, as the client may have dropped it.
func (w *watch) subscribe(name string, existing map[string]*discovery.Resource, cause trigger) {
	prefix, isGlob := xds.Glob(name)
	if !isGlob {
		w.names[name], w.sent[name] = true, unknownVersion
		w.mark(name, cause)
		return
	}
	w.requireResponse(cause)
	if !slices.Contains(w.prefixes, prefix) {
		w.prefixes = append(w.prefixes, prefix)
	}
	for name := range existing {
		if strings.HasPrefix(name, prefix) {
			w.mark(name, cause)
		}
	}
}

func (w *watch) unsubscribe(name string) {
	prefix, isGlob := xds.Glob(name)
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

// takeChanges returns what the client lacks, and counts it as sent.
func (w *watch) takeChanges(existing map[string]*discovery.Resource) (changed []*discovery.Resource, removed []string) {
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
	w.marked, w.mustRespond = nil, false // A cleared map that was once large is slow to iterate.
	return changed, removed
}

func (w *watch) recordPush(p push) {
	if n := len(w.pushes); n == maxPushes {
		w.pushes[n-1].nonce = p.nonce
		return
	}
	w.pushes = append(w.pushes, p)
}

// ack returns the pushes up to a nonce, which are then no longer waited for.
func (w *watch) ack(nonce uint64) (answered []push) {
	n := 0
	for n < len(w.pushes) && w.pushes[n].nonce <= nonce {
		n++
	}
	answered, w.pushes = w.pushes[:n], slices.Clone(w.pushes[n:])
	return answered
}
