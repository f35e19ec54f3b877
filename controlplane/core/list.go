package core

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"regexp"
	"strconv"

	"github.com/warren-rde/warren/internal/api"
)

// maxPage is the size of a page unless $top asks for less.
const maxPage = 200

// position is what a $skipToken encodes: the last RDEAgent that was returned.
var position = regexp.MustCompile(`^[-a-z0-9]{1,63}/[-a-z0-9]{1,63}$`)

func (s *server) list(r *request) (response, error) {
	size, after, err := r.paging()
	if err != nil {
		return response{}, err
	}
	// An administrator sees everything, so one more than the page is enough to
	// tell whether there is another.
	batch := maxPage
	if r.caller.Admin {
		batch = size + 1
	}

	page := api.RDEAgentList{Value: []api.RDEAgent{}}
	var last string
	for {
		agents, next, err := s.Store.ListRDEAgents(r.Context(), r.namespace, after, batch)
		if err != nil {
			return response{}, err
		}
		for _, agent := range agents {
			if !r.maySee(agent) {
				continue
			}
			// A page ends only at one of the caller's own, as its link shows the name.
			if len(page.Value) == size {
				page.NextLink = r.linkAfter(last, size)
				return response{status: http.StatusOK, body: page}, nil
			}
			page.Value = append(page.Value, api.FromObject(agent))
			last = agent.Namespace + "/" + agent.Name
		}
		if after = next; after == "" {
			return response{status: http.StatusOK, body: page}, nil
		}
	}
}

func (r *request) paging() (size int, after string, err error) {
	size = maxPage
	if top, given := r.query["$top"]; given {
		if size, err = strconv.Atoi(top); err != nil || size < 1 {
			return 0, "", badParameter("$top", "$top must be a whole number above zero")
		}
	}
	decoded, err := base64.RawURLEncoding.DecodeString(r.query["$skipToken"])
	if err != nil || (len(decoded) > 0 && !position.Match(decoded)) {
		return 0, "", badParameter("$skipToken", "$skipToken must come from the nextLink of a page")
	}
	return min(size, maxPage), string(decoded), nil
}

func (r *request) linkAfter(last string, size int) string {
	link := url.URL{Scheme: "https", Host: r.Host, Path: r.URL.Path, RawQuery: url.Values{
		"api-version": {api.Version},
		"$top":        {strconv.Itoa(size)},
		"$skipToken":  {base64.RawURLEncoding.EncodeToString([]byte(last))},
	}.Encode()}
	// A gateway forwards over TLS whatever its client used, and says which it was.
	if forwarded := r.Header.Get("X-Forwarded-Proto"); forwarded == "http" || (forwarded == "" && r.TLS == nil) {
		link.Scheme = "http"
	}
	return link.String()
}
