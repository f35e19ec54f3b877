package apiserver

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/warren-rde/warren/controlplane/apiserver/arm"
	"github.com/warren-rde/warren/controlplane/apiserver/provider"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/usertoken"
)

// A backend serves a namespace: in this process, or over a link to its sidecar.
// provider.Provider describes the methods.
type backend interface {
	Serve(http.ResponseWriter, *http.Request, provider.Call)
	TakeEvents(context.Context) (provider.Batch, error)
	AckEvents(context.Context, provider.Acknowledgement) error
	Notify(context.Context, provider.Event) error
}

// A destination is what a path says before its provider's own part.
type destination struct {
	inTeam                    bool
	team, namespace, provider string
}

// destinationOf reads [/subscriptions/TEAM[/resourceGroups/NAMESPACE]]/providers/PROVIDER/….
func destinationOf(escapedPath string) (d destination, ok bool) {
	parts := strings.Split(strings.TrimPrefix(escapedPath, "/"), "/")
	take := func(word string, into *string) bool {
		if len(parts) < 3 {
			return false
		}
		label, errLabel := url.PathUnescape(parts[0])
		value, errValue := url.PathUnescape(parts[1])
		if errLabel != nil || errValue != nil || value == "" || !strings.EqualFold(label, word) {
			return false
		}
		*into, parts = value, parts[2:]
		return true
	}
	if d.inTeam = take("subscriptions", &d.team); d.inTeam {
		take("resourceGroups", &d.namespace)
	}
	ok = take("providers", &d.provider)
	return d, ok
}

// forward decides all that concerns the caller's team, and leaves the rest to a provider.
func (s *Server) forward(r *http.Request, caller *usertoken.Claims, d destination) (arm.Response, error) {
	ctx := r.Context()
	if d.inTeam {
		if err := arm.CheckName("team", d.team); err != nil {
			return arm.Response{}, err
		}
		t, err := s.ownTeam(ctx, caller, strings.ToLower(d.team))
		if err == nil {
			err = t.allows(caller, r.Method, strings.ToLower(d.namespace))
		}
		if err != nil {
			return arm.Response{}, err
		}
	}
	to, err := s.provider(ctx, d.provider)
	if err != nil {
		return arm.Response{}, err
	}
	call := provider.Call{User: caller.User, Admin: caller.Admin}
	if r.Method != http.MethodGet {
		if call.Watched, err = s.watched(ctx); err != nil {
			return arm.Response{}, err
		}
	}
	return arm.Response{Stream: func(w http.ResponseWriter, r *http.Request) {
		answer := &statusWriter{ResponseWriter: w}
		to.Serve(answer, r, call)
		s.auditForwarded(r, caller, answer)
	}}, nil
}

func (s *Server) provider(ctx context.Context, namespace string) (backend, error) {
	if strings.EqualFold(namespace, api.Provider) {
		return s.builtin, nil
	}
	r, err := s.registration(ctx, namespace)
	if err != nil {
		return nil, err
	}
	return s.linkTo(r)
}
