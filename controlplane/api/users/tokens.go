package users

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/auth/accounts"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// The lifetimes of user tokens, in seconds.
const (
	day             = 24 * 60 * 60
	defaultLifetime = 30 * day
	maxLifetime     = 3650 * day
)

// checkLifetime returns the lifetime for a number of seconds, which may be absent.
func checkLifetime(given *int64, defaultSeconds int64) (time.Duration, field.ErrorList) {
	if given == nil {
		given = &defaultSeconds
	}
	if *given < 1 || *given > maxLifetime {
		return 0, field.ErrorList{field.Invalid(field.NewPath("lifetimeSeconds"), *given, fmt.Sprintf("must be between one second and %d days", maxLifetime/day))}
	}
	return time.Duration(*given) * time.Second, nil
}

func (a *API) createUserToken(r *provider.Request, body restapi.UserTokenRequest) (arm.Response, error) {
	lifetime, errs := checkLifetime(body.LifetimeSeconds, defaultLifetime)
	errs = append(crds.ValidateUser(field.NewPath("user"), body.User), errs...)
	if err := arm.InvalidFields("", errs); err != nil {
		return arm.Response{}, err
	}

	token, claims, err := a.Authority.IssueUserToken(r.Context(), body.User, body.Admin, lifetime)
	if err == nil {
		err = accounts.Check(r.Context(), a.Records, body.User)
	}
	if err != nil {
		return arm.Response{}, err
	}
	a.Audit.Write(r, "user token created", "user", claims.User, "admin", claims.Admin, "id", claims.ID, "expires", claims.Expires)
	return arm.OK(restapi.Token{Token: token, Expires: claims.Expires.UTC()}), nil
}

func (a *API) revokeUserTokens(r *provider.Request, body restapi.UserRequest) (arm.Response, error) {
	if err := arm.InvalidFields("", crds.ValidateUser(field.NewPath("user"), body.User)); err != nil {
		return arm.Response{}, err
	}
	revision, err := a.Authority.RevokeUserTokens(r.Context(), body.User)
	if err != nil {
		return arm.Response{}, err
	}
	a.auditAndSettle(r, revision, "user tokens revoked", "user", body.User)
	return arm.NoContent(), nil
}

func (a *API) revokeToken(r *provider.Request, body restapi.RevokeTokenRequest) (arm.Response, error) {
	if strings.TrimSpace(body.Token) == "" {
		return arm.Response{}, arm.InvalidFields("", field.ErrorList{field.Required(field.NewPath("token"), "")})
	}
	revision, err := a.Authority.RevokeToken(r.Context(), body.Token)
	if err != nil {
		return arm.Response{}, err
	}
	if claims, _ := a.Authority.VerifyUserToken(r.Context(), strings.TrimSpace(body.Token)); claims != nil {
		a.auditAndSettle(r, revision, "token revoked", "user", claims.User, "id", claims.ID)
	} else {
		a.auditAndSettle(r, revision, "token revoked")
	}
	return arm.NoContent(), nil
}
