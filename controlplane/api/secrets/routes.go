package secrets

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	maxSecrets = 64
	// maxTotal bounds a user's values together. Sealing makes them 16/9 as long, which still fits a record.
	maxTotal = 256 << 10
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)

// checkName never quotes the name, which may be NAME=VALUE by mistake.
func checkName(name string) error {
	switch {
	case !variableName.MatchString(name):
		return errors.New("must be that of a variable: at most 128 letters, digits and underscores, not starting with a digit")
	case strings.HasPrefix(name, "WARREN_"), slices.Contains([]string{"HOME", "PATH", "SHELL", "USER"}, name):
		return errors.New("cannot be HOME, PATH, SHELL or USER, or start with WARREN_, because the workspace sets those itself")
	}
	return nil
}

func checkValue(value string) error {
	switch {
	case value == "":
		return errors.New("is empty")
	case len(value) > restapi.MaxSecret:
		return fmt.Errorf("is larger than the limit of %d KiB", restapi.MaxSecret>>10)
	case strings.ContainsRune(value, 0):
		return errors.New("has a zero byte, which no variable can hold; encode it, for example in base64")
	}
	return nil
}

// Routes returns the routes, with which any user manages their own secrets.
func (a *API) Routes() []provider.Route {
	return []provider.Route{
		{Method: http.MethodGet, Path: restapi.ActionPath("secrets"), Handle: a.list, AnyUser: true},
		{Method: http.MethodPost, Path: restapi.ActionPath("setSecret"), Handle: provider.WithBody(a.set), AnyUser: true},
		{Method: http.MethodPost, Path: restapi.ActionPath("removeSecret"), Handle: provider.WithBody(a.remove), AnyUser: true},
	}
}

func (a *API) list(r *provider.Request) (arm.Response, error) {
	p, err := a.load(r.Context(), r.User)
	list := []restapi.Secret{}
	for _, name := range slices.Sorted(maps.Keys(p.Secrets)) {
		list = append(list, restapi.Secret{Name: name, Updated: p.Secrets[name].Updated})
	}
	return arm.OK(restapi.Page[restapi.Secret]{Value: list}), err
}

func (a *API) set(r *provider.Request, body restapi.SetSecretRequest) (arm.Response, error) {
	if err := checkName(body.Name); err != nil {
		return arm.Response{}, arm.InvalidContent([]restapi.Error{arm.Detail("name", err.Error())})
	} else if err := checkValue(body.Value); err != nil {
		return arm.Response{}, arm.InvalidContent([]restapi.Error{arm.Detail("value", err.Error())})
	}
	sealed := a.Authority.Seal(purpose(r.User, body.Name), []byte(body.Value))
	err := a.update(r.Context(), r.User, func(p *profile) error {
		p.Secrets[body.Name] = secret{Sealed: sealed, Updated: time.Now().UTC().Truncate(time.Second)}
		var size int
		for _, s := range p.Secrets {
			size += len(s.Sealed) * 9 / 16
		}
		if len(p.Secrets) > maxSecrets || size > maxTotal {
			return arm.Refuse(http.StatusConflict, "TooManySecrets", "", `a user may have %d secrets, of %d KiB in all; remove one with "warren secret remove"`, maxSecrets, maxTotal>>10)
		}
		return nil
	})
	if err == nil {
		a.Audit.Write(r, "secret set", "name", body.Name)
	}
	return arm.NoContent(), err
}

func (a *API) remove(r *provider.Request, body restapi.RemoveSecretRequest) (arm.Response, error) {
	err := a.update(r.Context(), r.User, func(p *profile) error {
		if _, ok := p.Secrets[body.Name]; !ok {
			return arm.Refuse(http.StatusNotFound, "SecretNotFound", "name", `you have no secret of that name; "warren secret list" shows yours`)
		}
		delete(p.Secrets, body.Name)
		return nil
	})
	if err == nil {
		a.Audit.Write(r, "secret removed", "name", body.Name)
	}
	return arm.NoContent(), err
}
