package faults

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

const (
	leaderKey    = "/scale-to-zero/leader"
	scalePrefix  = "/warren/scale/"
	statusPrefix = "/warren/status/"
	barrierKey   = "/warren/barrier"
)

// leaderOnly reports whether only the leader may write a key.
func leaderOnly(key string) bool {
	return strings.HasPrefix(key, scalePrefix) || strings.HasPrefix(key, statusPrefix) || key == barrierKey
}

// An event is one change in etcd's history.
type event struct {
	revision int64
	key      string
	// holder is the host that took the leader's key, or empty if that was deleted.
	holder string
}

// A writeRecord is a line in the interceptor's journal of requests to write leader-only keys. Each
// request gets one record when it arrives, and another if it is answered.
type writeRecord struct {
	Client string
	// Block names the writeBlock that delayed the request, if any.
	Block    string
	Answered bool
	// Revision is zero unless the request changed something.
	Revision int64
}

// audit checks that each write of the leader's keys came from the host that held
// the leader's key at that very revision.
func audit(history []event, journal []writeRecord) error {
	writers, unanswered := map[int64]string{}, 0
	for _, p := range journal {
		if p.Answered {
			writers[p.Revision] = p.Client
			unanswered--
		} else {
			unanswered++
		}
	}
	var errs []error
	var leader string
	for _, e := range history {
		writer, known := writers[e.revision]
		switch {
		case e.key == leaderKey:
			leader = e.holder
		case !leaderOnly(e.key):
		case leader == "":
			errs = append(errs, fmt.Errorf("revision %d: %s was written while nobody led", e.revision, e.key))
		// A member that is killed may not have recorded its last write.
		case !known && unanswered > 0:
			writers[e.revision] = leader
			unanswered--
		case writer != leader:
			errs = append(errs, fmt.Errorf("revision %d: %s was written by %q while %s led", e.revision, e.key, writer, leader))
		}
	}
	return errors.Join(errs...)
}

func TestAudit(t *testing.T) {
	terms := func(at int64, key string) (history []event) {
		for i, holder := range []string{"a", "", "b"} {
			revision := int64(10 * (i + 1))
			history = append(history, event{revision, leaderKey, holder})
			if at/10 == revision/10 {
				history = append(history, event{revision: at, key: key})
			}
		}
		return history
	}
	by := func(client string, revision int64) []writeRecord {
		return []writeRecord{{Client: client}, {Client: client, Answered: true, Revision: revision}}
	}
	for name, c := range map[string]struct {
		history []event
		journal []writeRecord
		want    string
	}{
		"the first leader":        {terms(11, scalePrefix+"x"), by("a", 11), ""},
		"its successor":           {terms(31, statusPrefix+"x"), by("b", 31), ""},
		"anybody's key":           {terms(21, "/warren/sessions/x"), nil, ""},
		"an answer that was lost": {terms(11, scalePrefix+"x"), []writeRecord{{Client: "a"}}, ""},
		"between terms":           {terms(21, scalePrefix+"x"), by("a", 21), "nobody led"},
		"a deposed leader":        {terms(31, statusPrefix+"x"), by("a", 31), `by "a" while b led`},
		"past the journal":        {terms(31, scalePrefix+"x"), by("b", 0), `by "" while b led`},
	} {
		if err := audit(c.history, c.journal); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
