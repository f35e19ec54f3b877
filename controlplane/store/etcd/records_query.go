package etcd

import (
	"context"
	"encoding/base64"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/store"
)

// etcd counts every key in a range, whatever the limit. For a page to cost the same
// among many records as among few, a query first tries a range about as wide as the
// last page's, and widens that until the page is full.

// A window is the keys that start with the first depth bytes of anchor.
type window struct {
	anchor string
	depth  int
}

// maxFirstPages is for how many large queries the window of the first page is remembered.
const maxFirstPages = 1024

func (w window) token() string {
	return base64.RawURLEncoding.EncodeToString([]byte(strconv.Itoa(w.depth) + " " + w.anchor))
}

func parseToken(token, prefix string) (w window, _ error) {
	text, errText := base64.RawURLEncoding.DecodeString(token)
	depth, anchor, _ := strings.Cut(string(text), " ")
	n, errDepth := strconv.Atoi(depth)
	if errText != nil || errDepth != nil || n < 0 || n > len(anchor) || !strings.HasPrefix(anchor, prefix) {
		return w, store.ErrPageToken
	}
	return window{anchor, n}, nil
}

func (s *records) Query(ctx context.Context, prefix, token string, limit int) (page []store.Record, next string, err error) {
	if err := store.CheckQuery(prefix, limit); err != nil {
		return nil, "", err
	}
	from := s.recordPrefix + prefix
	remembered, _ := s.firstPages.Get(prefix)
	w, _ := remembered.(window)
	if token != "" {
		if w, err = parseToken(token, prefix); err != nil {
			return nil, "", err
		}
		from = s.recordPrefix + w.anchor + "\x00"
	}

	// One more than the page tells whether there is another.
	for step, whole := 1, false; len(page) <= limit && !whole; w.depth, step = w.depth-step, 2*step {
		span := prefix
		whole = w.depth <= len(prefix)
		if !whole {
			span = w.anchor[:w.depth]
		}
		end := clientv3.GetPrefixRangeEnd(s.recordPrefix + span)
		result, err := s.do(ctx, clientv3.OpGet(from, clientv3.WithRange(end), clientv3.WithLimit(int64(limit+1-len(page)))))
		if err != nil {
			return nil, "", err
		}
		for _, kv := range result.Get().Kvs {
			r, err := s.decode(kv)
			if err != nil {
				return nil, "", err
			}
			page = append(page, r)
		}
		from = end
	}
	if len(page) <= limit {
		return page, "", nil
	}

	first, last, after := page[0].Key, page[limit-1].Key, page[limit].Key
	w = window{anchor: last}
	for w.depth < min(len(first), len(after)) && first[w.depth] == after[w.depth] {
		w.depth++
	}
	if token == "" {
		s.firstPages.Add(prefix, w)
	}
	return page[:limit], w.token(), nil
}
