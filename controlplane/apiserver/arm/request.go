package arm

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/crds"
)

// MaxPage is the size of a page unless $top asks for less.
const MaxPage = 200

// ErrNoPath refuses a path that is none of the API's.
var ErrNoPath = Refuse(http.StatusNotFound, "PathNotFound", "", "the API has no such path")

// Match returns the values of a pattern's {wildcards}. Unlike http.ServeMux it
// ignores case, as the contract asks, and never redirects.
func Match(pattern, escapedPath string) (map[string]string, bool) {
	want := strings.Split(pattern, "/")
	got := strings.SplitN(strings.TrimSuffix(escapedPath, "/"), "/", len(want)+1)
	if len(got) != len(want) {
		return nil, false
	}
	values := map[string]string{}
	for i, segment := range got {
		segment, err := url.PathUnescape(segment)
		switch name, wildcard := strings.CutPrefix(want[i], "{"); {
		case err != nil:
			return nil, false
		case wildcard:
			values[strings.TrimSuffix(name, "}")] = segment
		case !strings.EqualFold(segment, want[i]):
			return nil, false
		}
	}
	return values, true
}

// CheckName refuses a part of a path that is not a DNS label, in any case.
func CheckName(part, value string) error {
	// Some letters outside ASCII have a lower case within it.
	if !strings.ContainsFunc(value, func(r rune) bool { return r > '~' }) {
		value = strings.ToLower(value)
	}
	if errs := crds.ValidateName(field.NewPath(part), value); len(errs) > 0 {
		return Refuse(http.StatusBadRequest, "InvalidResourceName", part, "%s", errs[0])
	}
	return nil
}

// Pick returns what a path has for a request's method, or sets the response's Allow.
func Pick[T any](header http.Header, r *http.Request, byMethod map[string]T) (T, error) {
	picked, ok := byMethod[r.Method]
	if !ok {
		names := strings.Join(slices.Sorted(maps.Keys(byMethod)), ", ")
		header.Set("Allow", names)
		return picked, Refuse(http.StatusMethodNotAllowed, "MethodNotAllowed", "", "this path takes only %s", names)
	}
	return picked, nil
}

// A Query has a request's parameters, by the names that ParseQuery was given.
type Query map[string]string

// ParseQuery requires one of the API versions. It refuses a parameter that it does
// not know, or a misspelt dryRun would be a real write.
func ParseQuery(raw string, versions, known []string) (Query, error) {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return nil, BadParameter("", "the query is malformed: %v", err)
	}
	known = append([]string{"api-version"}, known...)
	query := Query{}
	for name, value := range values {
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, name) })
		if i < 0 {
			return nil, BadParameter(name, "unknown query parameter %.63q; this operation takes %s", name, strings.Join(known, ", "))
		}
		if _, twice := query[known[i]]; twice || len(value) > 1 {
			return nil, BadParameter(name, "%s is given more than once", name)
		}
		query[known[i]] = value[0]
	}

	switch version := query.Version(); {
	case slices.Contains(versions, version):
		return query, nil
	case version == "":
		return nil, Refuse(http.StatusBadRequest, "MissingApiVersionParameter", "api-version", "add ?api-version=%s to the URL", versions[0])
	default:
		return nil, Refuse(http.StatusBadRequest, "InvalidApiVersionParameter", "api-version", "this server has api-version %s, not %.63q", strings.Join(versions, " or "), version)
	}
}

// Version returns the api-version.
func (q Query) Version() string { return q["api-version"] }

// Boolean reads a parameter whose default is false.
func (q Query) Boolean(name string) (bool, error) {
	switch value, given := q[name]; {
	case strings.EqualFold(value, "true"):
		return true, nil
	case !given || strings.EqualFold(value, "false"):
		return false, nil
	}
	return false, BadParameter(name, "%s must be true or false", name)
}

// Paging has the parameters of a list.
var Paging = []string{"$top", "$skipToken"}

// ErrSkipToken refuses a $skipToken.
var ErrSkipToken = BadParameter("$skipToken", "$skipToken must come from the nextLink of a page")

// PageSize reads $top.
func (q Query) PageSize() (int, error) {
	top, given := q["$top"]
	if !given {
		return MaxPage, nil
	}
	size, err := strconv.Atoi(top)
	if err != nil || size < 1 {
		return 0, BadParameter("$top", "$top must be a whole number above zero")
	}
	return min(size, MaxPage), nil
}

// NextLink returns the URL of the page that a token starts, or "" without one.
func NextLink(r *http.Request, version string, size int, token string) string {
	if token == "" {
		return ""
	}
	return Link(r, r.URL.Path, url.Values{"api-version": {version}, "$top": {strconv.Itoa(size)}, "$skipToken": {token}})
}

// Link returns a URL on the server as the client knows it.
func Link(r *http.Request, path string, query url.Values) string {
	link := url.URL{Scheme: "https", Host: r.Host, Path: path, RawQuery: query.Encode()}
	// A gateway forwards over TLS whatever its client used, and says which it was.
	if forwarded := r.Header.Get("X-Forwarded-Proto"); forwarded == "http" || (forwarded == "" && r.TLS == nil) {
		link.Scheme = "http"
	}
	return link.String()
}

// ReadBody refuses one that is over a limit.
func ReadBody(r *http.Request, limit int64) (body []byte, err error) {
	if r.ContentLength <= limit {
		body, err = io.ReadAll(http.MaxBytesReader(nil, r.Body, limit))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge || r.ContentLength > limit {
		return nil, TooLarge("the body", limit)
	} else if err != nil {
		return nil, Refuse(http.StatusBadRequest, CodeInvalidContent, "", "reading the body: %v", err)
	}
	return body, nil
}

// TooLarge refuses something that is over a limit.
func TooLarge(what string, limit int64) error {
	size := strconv.FormatInt(limit>>10, 10) + " KiB"
	if limit%(1<<20) == 0 {
		size = strconv.FormatInt(limit>>20, 10) + " MiB"
	}
	return Refuse(http.StatusRequestEntityTooLarge, "RequestEntityTooLarge", "", "%s is larger than the limit of %s", what, size)
}

// CheckConditions applies If-Match and If-None-Match to a resource, whose ETag is
// empty if it does not exist.
func CheckConditions(r *http.Request, what, etag string) error {
	if tags := r.Header.Values("If-Match"); tags != nil && !hasETag(tags, etag, false) {
		return Refuse(http.StatusPreconditionFailed, "PreconditionFailed", "If-Match", "%s has changed or is gone; get it again for its current ETag", what)
	}
	if hasETag(r.Header.Values("If-None-Match"), etag, true) {
		return Refuse(http.StatusPreconditionFailed, "PreconditionFailed", "If-None-Match", "%s exists already", what)
	}
	return nil
}

func hasETag(lines []string, etag string, weak bool) bool {
	for tag := range strings.SplitSeq(strings.Join(lines, ","), ",") {
		if tag = strings.TrimSpace(tag); weak {
			tag = strings.TrimPrefix(tag, "W/")
		}
		if etag != "" && (tag == "*" || tag == etag) {
			return true
		}
	}
	return false
}
