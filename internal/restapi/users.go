package restapi

import (
	"context"
	"errors"
	"time"

	"golang.org/x/oauth2"
)

// A Caller is the user for whom a token stands.
type Caller struct {
	User    string    `json:"user"`
	Admin   bool      `json:"admin"`
	Groups  []string  `json:"groups,omitempty"`
	Expires time.Time `json:"expires"`
	// Console is the URL of the console.
	Console string `json:"console"`
}

// Caller returns who the client is.
func (c *Client) Caller(ctx context.Context) (Caller, error) {
	return get[Caller](ctx, c, ActionPath("me"))
}

// SignOut revokes the client's own token.
func (c *Client) SignOut(ctx context.Context) error {
	return c.post(ctx, ActionPath("signOut"), nil)
}

// BuiltInAdministrator is the user of the configuration that warrend writes.
const BuiltInAdministrator = "admin"

// UserRequest is the body of offboardUser and revokeUserTokens.
type UserRequest struct {
	User string `json:"user"`
}

// Offboarded is the answer to offboardUser.
type Offboarded struct {
	// Stopped has the user's RDEAgents, as namespace/name.
	Stopped []string `json:"stopped"`
	// Known says that the user has signed in with the identity provider.
	Known bool `json:"known"`
}

// Offboard shuts a user out.
func (c *Client) Offboard(ctx context.Context, user string) (Offboarded, error) {
	return postFor[Offboarded](ctx, c, ActionPath("offboardUser"), UserRequest{User: user})
}

// ReinstateRequest is the body of reinstateUser.
type ReinstateRequest struct {
	User string `json:"user"`
	// Rebind gives the name to the next account of the identity provider that claims it.
	Rebind bool `json:"rebind,omitempty"`
}

// Reinstate lets a user sign in again.
func (c *Client) Reinstate(ctx context.Context, request ReinstateRequest) error {
	return c.post(ctx, ActionPath("reinstateUser"), request)
}

// The paths of the device flow (RFC 8628), in which Warren is the authorization server.
const (
	DeviceCodePath  = "/auth/device/code"
	DeviceTokenPath = "/auth/device/token" //nolint:gosec // A path, not a secret.
)

// DeviceLogin returns a token once someone has confirmed the code that it passes to show.
func (c *Client) DeviceLogin(ctx context.Context, show func(*oauth2.DeviceAuthResponse)) (string, error) {
	ctx = context.WithValue(ctx, oauth2.HTTPClient, c.http)
	config := oauth2.Config{ClientID: "warren", Endpoint: oauth2.Endpoint{
		DeviceAuthURL: c.server.String() + DeviceCodePath, TokenURL: c.server.String() + DeviceTokenPath, AuthStyle: oauth2.AuthStyleInParams,
	}}
	code, err := config.DeviceAuth(ctx)
	if err != nil {
		return "", c.explainOAuth(err)
	}
	show(code)
	token, err := config.DeviceAccessToken(ctx, code)
	if errors.Is(err, context.DeadlineExceeded) {
		return "", errors.New("nobody confirmed the code in time; try again")
	} else if err != nil {
		return "", c.explainOAuth(err)
	}
	return token.AccessToken, nil
}

func (c *Client) explainOAuth(err error) error {
	refused, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case !answered:
		return c.unreachable(err)
	case refused.ErrorDescription != "":
		return errors.New(refused.ErrorDescription)
	}
	return c.unexpectedResponse(refused.Response, refused.Body)
}
