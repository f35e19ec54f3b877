package tunnel

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

// An agent remembers the connections that it has forgotten while their openers might still ask for
// them: minTombstones at least, and up to maxTombstones for tombstoneAge.
const (
	minTombstones = 4096
	maxTombstones = 2 * MaxStreams
	tombstoneAge  = 2 * maxNewAge
)

// unconfirmedTimeout bounds the wait for an opener that has sent nothing at all. It may have gone to
// a standby, or never have learnt of the connection. A gateway that has a plain client asks for no more.
const unconfirmedTimeout = 40 * time.Second

// detachedTimeout returns how long an agent keeps the connection, whose opener has asked for timeout. The caller holds mu.
func (r *Resumable) detachedTimeout(timeout time.Duration) time.Duration {
	if r.confirmed || r.received > 0 || r.readEOF {
		return timeout
	}
	return min(timeout, unconfirmedTimeout)
}

// A ResumeTable is an agent's end of its resumable connections. It joins each new path to its connection.
type ResumeTable struct {
	// Detached has those that wait for a path.
	Detached Detached
	log      *slog.Logger

	mu       sync.Mutex
	bySecret map[[16]byte]*tableEntry
	closed   bool
	// tombstones say why a connection is gone, and buried has their keys, the oldest first.
	tombstones map[[16]byte]tombstone
	buried     [][16]byte
	// unsureUntil is in the future if a tombstone was dropped early.
	unsureUntil time.Time
}

type tombstone struct {
	code Code
	at   time.Time
}

type tableEntry struct {
	conn   *Resumable
	target string

	// ResumeTable.mu guards these.
	request ResumeRequest // the latest
	paths   int           // how many requests have been accepted
	release map[*Stream]func()
	expiry  *time.Timer // nil unless the connection is detached
}

// NewResumeTable returns an empty table, which logs why it gives up a connection.
func NewResumeTable(log *slog.Logger) *ResumeTable {
	return &ResumeTable{log: log, bySecret: map[[16]byte]*tableEntry{}, tombstones: map[[16]byte]tombstone{}}
}

// Accept takes over a stream whose name was target and ResumeSuffix. It returns a connection only if
// that is new, and the caller must then serve it. It calls release once path carries nothing any more.
func (t *ResumeTable) Accept(path *Stream, target string, release func()) *Resumable {
	request, err := path.ReadRequest()
	e, isNew, refusal := (*tableEntry)(nil), false, UpstreamLost
	if err == nil {
		e, isNew, refusal = t.find(path, target, request)
	}
	if e != nil && request.StoppedReading {
		e.conn.mu.Lock()
		e.conn.setPeerErr(finished)
		e.conn.mu.Unlock()
	}
	attached := e != nil && e.conn.attach(path, request.Sent, request.Received, request.WantsAck)
	if !attached {
		path.Abort(refusal)
	}
	if e == nil {
		release()
		return nil
	}
	t.mu.Lock()
	e.release[path] = release
	t.mu.Unlock()
	t.update(e)
	if isNew {
		return e.conn
	}
	return nil
}

// find returns the entry for a request, or else nil. The code is what to refuse the path with.
func (t *ResumeTable) find(path *Stream, target string, request ResumeRequest) (_ *tableEntry, isNew bool, _ Code) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.bySecret[request.Secret]
	gone, wasKnown := t.tombstones[request.Secret]
	switch {
	case t.closed:
		return nil, false, AgentStopped
	case e != nil && (e.target != target || e.request.User != request.User):
		return nil, false, UnknownConnection
	case e != nil && request.Attempt < e.request.Attempt:
		return nil, false, UpstreamLost // A path that was given up has come back.
	case e != nil:
	case wasKnown:
		return nil, false, gone.code
	case !request.MayBeNew, request.Sent > 0, request.Received > 0, request.Attempt > 0 && time.Now().Before(t.unsureUntil):
		return nil, false, UnknownConnection
	default:
		e, isNew = &tableEntry{conn: newResumable(path), target: target, release: map[*Stream]func(){}}, true
		e.conn.owner = func() { t.update(e) }
		t.bySecret[request.Secret] = e
	}
	e.request = request
	e.paths++
	return e, isNew, UpstreamLost
}

// update acts on a connection's present state.
func (t *ResumeTable) update(e *tableEntry) {
	r := e.conn
	t.mu.Lock()
	r.mu.Lock()
	current, ended, cause, timeout := r.path, r.ended, r.peerErr, r.detachedTimeout(e.request.Timeout)
	r.mu.Unlock()
	for path, release := range e.release {
		if path != current {
			delete(e.release, path)
			release()
		}
	}
	request := e.request
	switch detached := current == nil && !ended; {
	case detached && e.expiry == nil:
		e.expiry = time.AfterFunc(timeout, func() { r.end(ResumeExpired, true) })
	case !detached && e.expiry != nil:
		e.expiry.Stop()
		e.expiry = nil
	}
	if ended && t.bySecret[request.Secret] == e {
		t.remove(e, cause)
	}
	t.mu.Unlock()
	t.Detached.update(r, request.User, request.Grant)
}

// remove forgets a connection that has ended. The caller holds mu.
func (t *ResumeTable) remove(e *tableEntry, cause error) {
	secret := e.request.Secret
	delete(t.bySecret, secret)
	code, _ := errors.AsType[Code](cause)
	givenUp := code == ResumeExpired || code == Evicted || code == Revoked
	if givenUp && e.request.User != "" {
		t.log.Info("ended a detached connection", "user", Printable(e.request.User, 128), "service", Printable(e.target, 128), "reason", cause.Error())
	} else if !givenUp {
		code = UnknownConnection
	}
	// If the opener has closed its only path, no other request can be on its way.
	if !givenUp && e.paths == 1 && e.request.Attempt == 0 {
		return
	}
	now := time.Now()
	t.tombstones[secret], t.buried = tombstone{code, now}, append(t.buried, secret)
	for len(t.buried) > minTombstones {
		needed := t.tombstones[t.buried[0]].at.Add(tombstoneAge)
		if len(t.buried) <= maxTombstones && now.Before(needed) {
			break
		}
		delete(t.tombstones, t.buried[0])
		t.buried, t.unsureUntil = t.buried[1:], needed
	}
}

// Len returns how many connections have not ended, with a path or without.
func (t *ResumeTable) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.bySecret)
}

// Close ends all connections, tells the other ends that it can reach, and refuses any more.
func (t *ResumeTable) Close() {
	t.mu.Lock()
	t.closed = true
	entries := slices.Collect(maps.Values(t.bySecret))
	t.mu.Unlock()
	for _, e := range entries {
		e.conn.end(AgentStopped, false)
	}
}
