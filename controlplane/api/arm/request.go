package arm

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/internal/restapi"
)

// MaxPage is the size of a page unless $top asks for less.
const MaxPage = 200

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

// Page reads $top and a $skipToken that SkipToken made of a position, which must match a pattern.
func (q Query) Page(position *regexp.Regexp) (size int, after string, err error) {
	if size, err = q.PageSize(); err != nil {
		return 0, "", err
	}
	decoded, err := base64.RawURLEncoding.DecodeString(q["$skipToken"])
	if err != nil || len(decoded) > 0 && !position.Match(decoded) {
		return 0, "", ErrSkipToken
	}
	return size, string(decoded), nil
}

// NamePosition matches the position in a list that is ordered by namespace/name.
var NamePosition = regexp.MustCompile(`^[-a-z0-9]{1,63}/[-a-z0-9]{1,63}$`)

// SkipToken encodes the position of a page's last item.
func SkipToken(position string) string { return base64.RawURLEncoding.EncodeToString([]byte(position)) }

// NextLink returns the URL of the page that a token starts, or "" without one. It keeps the rest of the query.
func (q Query) NextLink(r *http.Request, size int, token string) string {
	if token == "" {
		return ""
	}
	next := url.Values{}
	for name, value := range q {
		next.Set(name, value)
	}
	next.Set("$top", strconv.Itoa(size))
	next.Set("$skipToken", token)
	return Link(r, r.URL.Path, next)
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

// Decode reads a strict JSON body into the struct that into points to. No body counts as
// an empty object, whose missing fields the caller then names.
func Decode(body []byte, into any) error {
	if len(body) == 0 {
		return nil
	}
	var details []restapi.Error
	for _, problem := range manifest.DecodeJSON(body, into) {
		details = append(details, Detail(problem.Field, problem.Reason))
	}
	return InvalidContent(details)
}

// BearerToken returns a request's token, or "" if it has none.
func BearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// IsRead reports whether a request changes nothing.
func IsRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

// TooLarge refuses something that is over a limit.
func TooLarge(what string, limit int64) error {
	size := strconv.FormatInt(limit>>10, 10) + " KiB"
	if limit%(1<<20) == 0 {
		size = strconv.FormatInt(limit>>20, 10) + " MiB"
	}
	return Refuse(http.StatusRequestEntityTooLarge, "RequestEntityTooLarge", "", "%s is larger than the limit of %s", what, size)
}

// ETagOf returns an ETag for a resource whose store has none that follows only what users see.
func ETagOf(state ...any) string {
	text, _ := json.Marshal(state) // It is what the API sends as JSON.
	sum := sha256.Sum256(text)
	return fmt.Sprintf(`"%x"`, sum[:12])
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
		tag = strings.TrimSpace(tag)
		if weak {
			tag = strings.TrimPrefix(tag, "W/")
		}
		if etag != "" && (tag == "*" || tag == etag) {
			return true
		}
	}
	return false
}
