package core

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/internal/usertoken"
)

const maxBody = 1 << 20

// request is one whose caller, path and query have been checked.
type request struct {
	*http.Request
	caller *usertoken.Claims
	// namespace and name are empty if the path has none.
	namespace, name string
	query           map[string]string
}

func (r *request) resource() string { return r.namespace + "/" + r.name }

// match returns the values of a pattern's {wildcards} in lower case. Unlike
// http.ServeMux it ignores case, as the contract asks, and never redirects.
func match(pattern, escapedPath string) (map[string]string, bool) {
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
			values[strings.TrimSuffix(name, "}")] = strings.ToLower(segment)
		case !strings.EqualFold(segment, want[i]):
			return nil, false
		}
	}
	return values, true
}

func checkPath(values map[string]string) error {
	if team, ok := values["team"]; ok && team != api.DefaultTeam {
		return refuse(http.StatusNotFound, "SubscriptionNotFound", "team", "there is no team %.63q; the only one is %q", team, api.DefaultTeam)
	}
	for _, part := range []string{"namespace", "name"} {
		if value, ok := values[part]; ok {
			if errs := crds.ValidateName(field.NewPath(part), value); len(errs) > 0 {
				return refuse(http.StatusBadRequest, "InvalidResourceName", part, "%s", errs[0])
			}
		}
	}
	return nil
}

// parseQuery refuses a parameter that it does not know, or a misspelt dryRun
// would be a real write.
func parseQuery(raw string, known []string) (map[string]string, error) {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return nil, badParameter("", "the query is malformed: %v", err)
	}
	known = append([]string{"api-version"}, known...)
	query := map[string]string{}
	for name, value := range values {
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, name) })
		if i < 0 {
			return nil, badParameter(name, "unknown query parameter %.63q; this operation takes %s", name, strings.Join(known, ", "))
		}
		if _, twice := query[known[i]]; twice || len(value) > 1 {
			return nil, badParameter(name, "%s is given more than once", name)
		}
		query[known[i]] = value[0]
	}

	switch version := query["api-version"]; version {
	case api.Version:
		return query, nil
	case "":
		return nil, refuse(http.StatusBadRequest, "MissingApiVersionParameter", "api-version", "add ?api-version=%s to the URL", api.Version)
	default:
		return nil, refuse(http.StatusBadRequest, "InvalidApiVersionParameter", "api-version", "this server has api-version %s, not %.63q", api.Version, version)
	}
}

// boolean reads a query parameter whose default is false.
func (r *request) boolean(name string) (bool, error) {
	switch value, given := r.query[name]; {
	case strings.EqualFold(value, "true"):
		return true, nil
	case !given || strings.EqualFold(value, "false"):
		return false, nil
	}
	return false, badParameter(name, "%s must be true or false", name)
}

// decode reads the body into the struct that into points to. No body counts as
// an empty object, whose missing fields the caller then names.
func (r *request) decode(into any) error {
	var body []byte
	var err error
	if r.ContentLength <= maxBody {
		body, err = io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBody))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge || r.ContentLength > maxBody {
		return refuse(http.StatusRequestEntityTooLarge, "RequestEntityTooLarge", "", "the body is larger than the limit of %d MiB", maxBody>>20)
	}
	if err != nil {
		return refuse(http.StatusBadRequest, codeInvalidContent, "", "reading the body: %v", err)
	}
	if len(body) == 0 {
		return nil
	}
	var details []api.Error
	for _, problem := range manifest.DecodeJSON(body, into) {
		details = append(details, detail(problem.Field, problem.Reason))
	}
	return invalidContent(details)
}

// checkConditions applies If-Match and If-None-Match to the stored RDEAgent,
// which is nil if there is none.
func (r *request) checkConditions(stored *crds.RDEAgent) error {
	if tags := r.Header.Values("If-Match"); tags != nil && !hasETag(tags, stored, false) {
		return refuse(http.StatusPreconditionFailed, "PreconditionFailed", "If-Match", "RDEAgent %s has changed or is gone; get it again for its current ETag", r.resource())
	}
	if hasETag(r.Header.Values("If-None-Match"), stored, true) {
		return refuse(http.StatusPreconditionFailed, "PreconditionFailed", "If-None-Match", "RDEAgent %s exists already", r.resource())
	}
	return nil
}

func hasETag(lines []string, stored *crds.RDEAgent, weak bool) bool {
	if stored == nil {
		return false
	}
	for tag := range strings.SplitSeq(strings.Join(lines, ","), ",") {
		if tag = strings.TrimSpace(tag); weak {
			tag = strings.TrimPrefix(tag, "W/")
		}
		if tag == "*" || tag == api.ETag(stored) {
			return true
		}
	}
	return false
}
