package restapi

import (
	"context"
	"time"
)

// MaxSecret bounds a secret's value, in bytes.
const MaxSecret = 32 << 10

// A Secret is what the API says of one of a user's secrets. It never gives the value.
type Secret struct {
	Name    string    `json:"name"`
	Updated time.Time `json:"updated"`
}

// SetSecretRequest is the body of setSecret.
type SetSecretRequest struct {
	// Name is that of the variable, such as GIT_TOKEN.
	Name  string `json:"name"`
	Value string `json:"value"`
}

// RemoveSecretRequest is the body of removeSecret.
type RemoveSecretRequest struct {
	Name string `json:"name"`
}

// Secrets lists the caller's secrets.
func (c *Client) Secrets(ctx context.Context) ([]Secret, error) {
	return listAll[Secret](ctx, c, ActionPath("secrets"))
}

// SetSecret adds or replaces one of the caller's secrets.
func (c *Client) SetSecret(ctx context.Context, name, value string) error {
	return c.post(ctx, ActionPath("setSecret"), SetSecretRequest{Name: name, Value: value})
}

// RemoveSecret removes one of the caller's secrets.
func (c *Client) RemoveSecret(ctx context.Context, name string) error {
	return c.post(ctx, ActionPath("removeSecret"), RemoveSecretRequest{Name: name})
}
