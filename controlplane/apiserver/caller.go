package apiserver

import (
	"net/http"
	"strings"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/usertoken"
)

func (s *Server) authenticate(r *http.Request) (*usertoken.Claims, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); token == "" || !strings.EqualFold(scheme, "Bearer") {
		return nil, arm.Refuse(http.StatusUnauthorized, "AuthenticationFailed", "", `send a user token as "Authorization: Bearer TOKEN"`)
	}
	return s.Authority.VerifyUserToken(r.Context(), token)
}

func (s *Server) getCaller(r *request) (arm.Response, error) {
	c := r.caller
	return arm.Response{Status: http.StatusOK, Body: api.Caller{User: c.User, Admin: c.Admin, Groups: c.Groups, Expires: c.Expires.UTC(), Console: s.PublicURL}}, nil
}
