package apiserver

import (
	"encoding/base64"
	"net/http"
	"regexp"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/internal/api"
)

// position is what a $skipToken encodes: the last RDEAgent that was returned.
var position = regexp.MustCompile(`^[-a-z0-9]{1,63}/[-a-z0-9]{1,63}$`)

func (s *Server) list(r *request) (arm.Response, error) {
	size, after, err := r.paging()
	if err != nil {
		return arm.Response{}, err
	}
	// An administrator sees everything, so one more than the page is enough to
	// tell whether there is another.
	batch := arm.MaxPage
	if r.caller.Admin {
		batch = size + 1
	}

	page := api.RDEAgentList{Value: []api.RDEAgent{}}
	var last string
	for {
		agents, next, err := s.Store.ListRDEAgents(r.Context(), r.namespace, after, batch)
		if err != nil {
			return arm.Response{}, err
		}
		for _, agent := range agents {
			if !r.maySee(agent) {
				continue
			}
			// A page ends only at one of the caller's own, as its link shows the name.
			if len(page.Value) == size {
				page.NextLink = arm.NextLink(r.Request, api.Version, size, base64.RawURLEncoding.EncodeToString([]byte(last)))
				return arm.Response{Status: http.StatusOK, Body: page}, nil
			}
			page.Value = append(page.Value, api.FromObject(agent))
			last = agent.Namespace + "/" + agent.Name
		}
		if after = next; after == "" {
			return arm.Response{Status: http.StatusOK, Body: page}, nil
		}
	}
}

func (r *request) paging() (size int, after string, err error) {
	if size, err = r.query.PageSize(); err != nil {
		return 0, "", err
	}
	decoded, err := base64.RawURLEncoding.DecodeString(r.query["$skipToken"])
	if err != nil || (len(decoded) > 0 && !position.Match(decoded)) {
		return 0, "", arm.ErrSkipToken
	}
	return size, string(decoded), nil
}
