package apiserver

import (
	"net/http"
	"strings"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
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
	// These are empty if the path has none. The first two are in lower case.
	namespace, name, provider string
	query                     arm.Query
}

func (r *request) resource() string { return r.namespace + "/" + r.name }

func checkPath(values map[string]string) error {
	if team, ok := values["team"]; ok && !strings.EqualFold(team, api.DefaultTeam) {
		return arm.Refuse(http.StatusNotFound, "SubscriptionNotFound", "team", "this type is only under the team %q, not %.63q", api.DefaultTeam, team)
	}
	for _, part := range []string{"namespace", "name"} {
		if value, ok := values[part]; ok {
			if err := arm.CheckName(part, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// decode reads the body into the struct that into points to. No body counts as
// an empty object, whose missing fields the caller then names.
func (r *request) decode(into any) error {
	_, err := r.read(into)
	return err
}

// read is decode, and returns the body too.
func (r *request) read(into any) ([]byte, error) {
	body, err := arm.ReadBody(r.Request, maxBody)
	if err != nil || len(body) == 0 {
		return nil, err
	}
	var details []api.Error
	for _, problem := range manifest.DecodeJSON(body, into) {
		details = append(details, arm.Detail(problem.Field, problem.Reason))
	}
	return body, arm.InvalidContent(details)
}

// checkConditions takes the stored RDEAgent, which is nil if there is none.
func (r *request) checkConditions(stored *crds.RDEAgent) error {
	var etag string
	if stored != nil {
		etag = api.ETag(stored)
	}
	return arm.CheckConditions(r.Request, "RDEAgent "+r.resource(), etag)
}

func putResponse(change api.Change, etag string, body any) arm.Response {
	status := http.StatusOK
	if change == api.Created {
		status = http.StatusCreated
	}
	return arm.Response{Status: status, Header: map[string]string{"ETag": etag, api.ChangeHeader: string(change)}, Body: body}
}
