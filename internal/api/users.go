package api

import (
	"context"
	"net/http"
	"time"
)

// Caller is whom a token stands for.
type Caller struct {
	User    string    `json:"user"`
	Admin   bool      `json:"admin"`
	Groups  []string  `json:"groups,omitempty"`
	Expires time.Time `json:"expires"`
	// Console is the URL of the console.
	Console string `json:"console"`
}

// Caller returns who the client is.
func (c *Client) Caller(ctx context.Context) (caller Caller, err error) {
	_, err = c.do(ctx, call{method: http.MethodGet, path: actionPath("me"), out: &caller})
	return caller, err
}
