// Package storage is Core's data store and its queues, on etcd or on Kubernetes
// custom resources.
//
// Kubernetes cannot write two objects at once. So a queue has no messages of its
// own: any record can carry a mark that puts it in a queue, and a change and the
// work that it calls for are one write.
package storage

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	// maxValue leaves room for base64 within what Kubernetes stores.
	maxValue = 768 << 10
	// MaxPage is the most records that a query returns.
	MaxPage = 200

	maxKey   = 640
	maxDepth = 12
	// requestTimeout bounds each call of etcd or Kubernetes.
	requestTimeout = 10 * time.Second
)

// The errors that callers can act on.
var (
	ErrNotFound = errors.New("not found")
	// ErrConflict means that a write's condition did not hold.
	ErrConflict = errors.New("changed by another writer")
	// ErrUnavailable means that there was no answer. A write may still take effect.
	ErrUnavailable = errors.New("the store is unavailable")
	ErrInvalid     = errors.New("invalid")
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

// Whatever makes a write unconditional, in place of an ETag.
const Whatever = "*"

// A Store is one provider's records. It is safe for use by several processes.
type Store interface {
	Get(ctx context.Context, key string) (Record, error)
	// Save writes r if what is stored has r.ETag, and returns the new ETag. With an
	// empty one it only creates.
	Save(ctx context.Context, r Record) (etag string, err error)
	// Delete has the same condition. With Whatever, the record may be absent.
	Delete(ctx context.Context, key, etag string) error
	// Query returns a page of the records under a prefix, which ends in a slash, and
	// unless that is the last a token for the next. The order is the store's own.
	Query(ctx context.Context, prefix, token string, limit int) (page []Record, next string, err error)

	// follow reports every record's mark, and then each change, until it fails.
	follow(ctx context.Context, all func(map[string]*Work), changed func(key string, work *Work)) error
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

func checkRecord(r Record) error {
	if len(r.Value) > maxValue {
		return fmt.Errorf("%w value: it is larger than the limit of %d KiB", ErrInvalid, maxValue>>10)
	}
	return CheckKey(r.Key, maxKey, maxDepth)
}

func checkQuery(prefix string, limit int) error {
	parts, whole := strings.CutSuffix(prefix, "/")
	if !whole || limit < 1 || limit > MaxPage {
		return fmt.Errorf("%w query: it needs a prefix that ends in a slash, and a page of 1 to %d", ErrInvalid, MaxPage)
	}
	return CheckKey(parts, maxKey, maxDepth)
}

var errToken = fmt.Errorf("%w page token: it must come from a page of the same query", ErrInvalid)

// Each calls visit with every record under a prefix, until that fails.
func Each(ctx context.Context, s Store, prefix string, visit func(Record) error) error {
	for token := ""; ; {
		page, next, err := s.Query(ctx, prefix, token, MaxPage)
		if err != nil {
			return err
		}
		for _, r := range page {
			if err := visit(r); err != nil {
				return err
			}
		}
		if token = next; token == "" {
			return nil
		}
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

// Update reads a record, which is empty if there is none, and stores what change
// makes of it. It starts again if another writer came between.
func Update(ctx context.Context, s Store, key string, change func(*Record) (Edit, error)) error {
	for {
		r, err := s.Get(ctx, key)
		if errors.Is(err, ErrNotFound) {
			r, err = Record{Key: key}, nil
		}
		if err != nil {
			return err
		}
		edit, err := change(&r)
		switch {
		case err != nil:
			return err
		case edit == Write:
			_, err = s.Save(ctx, r)
		case edit == Remove && r.ETag != "":
			err = s.Delete(ctx, key, r.ETag)
		}
		if !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

// unavailable marks an error of a store, unless the caller has given up.
func unavailable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
