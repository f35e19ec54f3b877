package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxValue leaves room for base64 within what Kubernetes stores.
	MaxValue = 768 << 10
	// MaxPage is the most records that a query returns.
	MaxPage = 200

	// MaxKey bounds a key's bytes.
	MaxKey = 640
	// MaxKeyParts bounds its parts.
	MaxKeyParts = 12
	// RecordTimeout bounds each request to etcd or Kubernetes about records.
	RecordTimeout = 10 * time.Second
)

// A Record is a value under a key, whose parts are separated by slashes.
type Record struct {
	Key   string
	Value []byte
	// ETag differs after every write. It is empty in a record that was never stored.
	ETag string
	// Work, if set, puts the record in a queue.
	Work *Work
}

// Work is a record's place in a queue, which package queue acts on.
//
// It holds no deadline, as that would compare two machines' clocks. Each receiver
// counts Wait from when it first saw this Stamp.
type Work struct {
	Queue string        `json:"queue"`
	Stamp string        `json:"stamp"`
	Wait  time.Duration `json:"wait,omitempty"`
	// Holder is set while the record is leased, and differs for each delivery.
	Holder     string `json:"holder,omitempty"`
	Deliveries int    `json:"deliveries,omitempty"`
	// Limit, if set, bounds Deliveries.
	Limit int `json:"limit,omitempty"`
	// Since only orders records that are due at the same time.
	Since time.Time `json:"since"`
}

// NewWork returns a place in a queue that is due at once.
func NewWork(queue string) *Work { return &Work{Queue: queue, Stamp: rand.Text(), Since: time.Now()} }

// AnyVersion makes a write unconditional, in place of an ETag.
const AnyVersion = "*"

// Records is one provider's key-value store. It is safe for use by several processes.
type Records interface {
	// Get returns a record, or ErrNotFound.
	Get(ctx context.Context, key string) (Record, error)
	// Save writes r if what is stored has r.ETag, and returns the new ETag. With an
	// empty one it only creates.
	Save(ctx context.Context, r Record) (etag string, err error)
	// Delete has the same condition. With AnyVersion, the record may be absent.
	Delete(ctx context.Context, key, etag string) error
	// Query returns a page of the records under a prefix, which ends in a slash, and
	// unless that is the last a token for the next. The order is the store's own.
	Query(ctx context.Context, prefix, token string, limit int) (page []Record, next string, err error)

	// FollowWork reports the Work of every queued record, and then each change, until it
	// fails. A record that has left its queue is reported with nil.
	FollowWork(ctx context.Context, all func(map[string]*Work), changed func(key string, work *Work)) error
}

// CheckKey says what is wrong with a key, given limits on its bytes and parts.
func CheckKey(key string, maxBytes, maxParts int) error {
	switch {
	case len(key) > maxBytes || strings.Count(key, "/") >= maxParts:
		return fmt.Errorf("%w key: it may have at most %d bytes, in %d parts", ErrInvalid, maxBytes, maxParts)
	case strings.Contains("/"+key+"/", "//"):
		return fmt.Errorf("%w key %q: no part of it may be empty", ErrInvalid, key)
	case !utf8.ValidString(key) || strings.ContainsFunc(key, func(r rune) bool { return !unicode.IsPrint(r) }):
		return fmt.Errorf("%w key %q: it must be printable", ErrInvalid, key)
	}
	return nil
}

// CheckRecord says which of the limits a record breaks.
func CheckRecord(r Record) error {
	if len(r.Value) > MaxValue {
		return fmt.Errorf("%w value: it is larger than the limit of %d KiB", ErrInvalid, MaxValue>>10)
	}
	return CheckKey(r.Key, MaxKey, MaxKeyParts)
}

// CheckQuery says what is wrong with the arguments of a query.
func CheckQuery(prefix string, limit int) error {
	parts, whole := strings.CutSuffix(prefix, "/")
	if !whole || limit < 1 || limit > MaxPage {
		return fmt.Errorf("%w query: it needs a prefix that ends in a slash, and a page of 1 to %d", ErrInvalid, MaxPage)
	}
	return CheckKey(parts, MaxKey, MaxKeyParts)
}

// ErrPageToken is the ErrInvalid for a query's token.
var ErrPageToken = fmt.Errorf("%w page token: it must come from a page of the same query", ErrInvalid)

// Each calls do with every record under a prefix, until that fails.
func Each(ctx context.Context, s Records, prefix string, do func(Record) error) error {
	return eachItem(func(token string) ([]Record, string, error) { return s.Query(ctx, prefix, token, MaxPage) }, do)
}

// eachItem calls do with the items of every page. fetch takes the token that the last page returned.
func eachItem[T any](fetch func(token string) (page []T, next string, err error), do func(T) error) error {
	for token := ""; ; {
		page, next, err := fetch(token)
		if err != nil {
			return err
		}
		for _, item := range page {
			if err := do(item); err != nil {
				return err
			}
		}
		if next == "" {
			return nil
		}
		token = next
	}
}

// An Edit says what Update does with the record that it was shown.
type Edit int

// The edits.
const (
	Keep Edit = iota
	Write
	Remove
)

// Load is Get, but returns an empty record with that key if there is none.
func Load(ctx context.Context, s Records, key string) (Record, error) {
	r, err := s.Get(ctx, key)
	if errors.Is(err, ErrNotFound) {
		return Record{Key: key}, nil
	}
	return r, err
}

// Apply stores what change makes of a record that Load returned. It returns
// ErrConflict if another writer came between.
func Apply(ctx context.Context, s Records, r Record, change func(*Record) (Edit, error)) error {
	edit, err := change(&r)
	switch {
	case err != nil:
	case edit == Write:
		_, err = s.Save(ctx, r)
	case edit == Remove && r.ETag != "":
		err = s.Delete(ctx, r.Key, r.ETag)
	}
	return err
}

// Update is Load and Apply. It starts again if another writer came between.
func Update(ctx context.Context, s Records, key string, change func(*Record) (Edit, error)) error {
	for {
		r, err := Load(ctx, s, key)
		if err != nil {
			return err
		}
		if err := Apply(ctx, s, r, change); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}
