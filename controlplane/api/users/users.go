// Package users serves the actions on users' accounts and tokens, and on Envoys' certificates,
// which are issued and revoked as those tokens are.
package users

import (
	"context"
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/auditlog"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/api/rdeagents"
	"github.com/warren-rde/warren/controlplane/api/secrets"
	"github.com/warren-rde/warren/controlplane/api/sshkeys"
	"github.com/warren-rde/warren/controlplane/auth/accounts"
	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// API has what the routes work with.
type API struct {
	Authority *identity.Authority
	// Records has the users' accounts.
	Records   store.Records
	RDEAgents *rdeagents.API
	SSHKeys   *sshkeys.API
	Secrets   *secrets.API
	// PublicURL is where people reach the console.
	PublicURL string
	// XDSAddresses, which is optional, is where Envoys reach the control planes.
	XDSAddresses []string

	Audit *auditlog.Log
	// Settle waits briefly for a write to take effect.
	Settle func(ctx context.Context, revision int64)
}

// Routes returns the routes.
func (a *API) Routes() []provider.Route {
	return []provider.Route{
		{Method: http.MethodGet, Path: restapi.ActionPath("me"), Handle: a.getCaller, AnyUser: true},
		{Method: http.MethodPost, Path: restapi.ActionPath("signOut"), Handle: provider.WithBody(a.signOut), AnyUser: true},
		{Method: http.MethodPost, Path: restapi.ActionPath("offboardUser"), Handle: provider.WithBody(a.offboard)},
		{Method: http.MethodPost, Path: restapi.ActionPath("reinstateUser"), Handle: provider.WithBody(a.reinstate)},
		{Method: http.MethodPost, Path: restapi.ActionPath("createUserToken"), Handle: provider.WithBody(a.createUserToken)},
		{Method: http.MethodPost, Path: restapi.ActionPath("revokeUserTokens"), Handle: provider.WithBody(a.revokeUserTokens)},
		{Method: http.MethodPost, Path: restapi.ActionPath("revokeToken"), Handle: provider.WithBody(a.revokeToken)},
		{Method: http.MethodPost, Path: restapi.ActionPath("createEnvoyCertificate"), Handle: provider.WithBody(a.createEnvoyCertificate)},
		{Method: http.MethodPost, Path: restapi.ActionPath("revokeEnvoyCertificates"), Handle: provider.WithBody(a.revokeEnvoyCertificates)},
	}
}

func (a *API) getCaller(r *provider.Request) (arm.Response, error) {
	c := r.Claims
	return arm.OK(restapi.Caller{User: c.User, Admin: c.Admin, Groups: c.Groups, Expires: c.Expires.UTC(), Console: a.PublicURL}), nil
}

func (a *API) signOut(r *provider.Request, _ struct{}) (arm.Response, error) {
	revision, err := a.Authority.EndLogin(r.Context(), r.Claims)
	if err != nil {
		return arm.Response{}, err
	}
	a.auditAndSettle(r, revision, "signed out", "id", r.Claims.ID)
	return arm.NoContent(), nil
}

// offboard ends all of a user's access. Each step can be repeated, so the request
// can be repeated after a failure.
func (a *API) offboard(r *provider.Request, body restapi.UserRequest) (arm.Response, error) {
	ctx, user, path := r.Context(), body.User, field.NewPath("user")
	errs := crds.ValidateUser(path, user)
	if user == r.User || user == restapi.BuiltInAdministrator {
		errs = append(errs, field.Invalid(path, user, "must be neither you nor the installation's own administrator"))
	}
	if err := arm.InvalidFields("", errs); err != nil {
		return arm.Response{}, err
	}
	known, err := accounts.Offboard(ctx, a.Records, user)
	if err != nil {
		return arm.Response{}, err
	}
	revision, err := a.Authority.RevokeUserTokens(ctx, user)
	if err != nil {
		return arm.Response{}, err
	}
	a.auditAndSettle(r, revision, "user offboarded", "user", user)

	stopped, err := a.RDEAgents.ShutDownAll(r, user)
	if err != nil {
		return arm.Response{}, err
	}
	return arm.OK(restapi.Offboarded{Stopped: stopped, Known: known}), a.removeCredentials(ctx, user)
}

// removeCredentials removes what a user has stored that opens other doors.
func (a *API) removeCredentials(ctx context.Context, user string) error {
	return errors.Join(a.SSHKeys.RemoveAll(ctx, user), a.Secrets.RemoveAll(ctx, user))
}

func (a *API) reinstate(r *provider.Request, body restapi.ReinstateRequest) (arm.Response, error) {
	if err := arm.InvalidFields("", crds.ValidateUser(field.NewPath("user"), body.User)); err != nil {
		return arm.Response{}, err
	}
	if err := accounts.Reinstate(r.Context(), a.Records, body.User, body.Rebind); err != nil {
		return arm.Response{}, err
	}
	a.Audit.Write(r, "user reinstated", "user", body.User, "rebind", body.Rebind)
	if !body.Rebind {
		return arm.NoContent(), nil
	}
	// Whoever had the name must not share it with its next holder.
	response, err := a.revokeUserTokens(r, restapi.UserRequest{User: body.User})
	if err == nil {
		err = a.removeCredentials(r.Context(), body.User)
	}
	return response, err
}

// auditAndSettle audits a write to the store, and waits for it to take effect.
func (a *API) auditAndSettle(r *provider.Request, revision int64, what string, attrs ...any) {
	a.Audit.Write(r, what, attrs...)
	a.Settle(r.Context(), revision)
}
