package restapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/warren-rde/warren/crds"
)

// The methods below take names that have passed crds.ValidateName.

// Get returns an RDEAgent.
func (c *Client) Get(ctx context.Context, namespace, name string) (*crds.RDEAgent, error) {
	resource, err := get[RDEAgent](ctx, c, RDEAgentPath(namespace, name))
	if err != nil {
		return nil, err
	}
	return resource.Object(), nil
}

// Put creates or replaces an RDEAgent.
func (c *Client) Put(ctx context.Context, agent *crds.RDEAgent) error {
	_, err := c.WriteResource(ctx, http.MethodPut, RDEAgentPath(agent.Namespace, agent.Name), PutBody(agent, &agent.Spec.Suspended), WriteOptions{})
	return err
}

// A putBody is the part of an RDEAgent that a PUT sends.
type putBody struct {
	Properties struct {
		Metadata Metadata `json:"metadata,omitzero"`
		Spec     struct {
			crds.RDEAgentSpec
			// Suspended hides the spec's own, which cannot tell false from absent.
			Suspended *bool `json:"suspended,omitempty"`
		} `json:"spec"`
	} `json:"properties"`
}

// SaysSuspended reports whether the body of a PUT has spec.suspended. Without it, a
// workload stays stopped or running as it is.
func SaysSuspended(data []byte) bool {
	var body putBody
	_ = json.Unmarshal(data, &body) // It reads what it can, and the rest is refused elsewhere.
	return body.Properties.Spec.Suspended != nil
}

// PutBody returns the body of a PUT of an RDEAgent. It takes spec.suspended separately, so that nil can leave it out.
func PutBody(agent *crds.RDEAgent, suspended *bool) any {
	var body putBody
	body.Properties.Metadata = Metadata{Labels: agent.Labels, Annotations: agent.Annotations}
	body.Properties.Spec.RDEAgentSpec, body.Properties.Spec.Suspended = agent.Spec, suspended
	return body
}

// An Action is something that an owner can do to a workload.
type Action string

// The actions, as they are in paths.
const (
	Restart Action = "restart"
	Wake    Action = "wake"
	Sleep   Action = "sleep"
	Stop    Action = "stop"
	Start   Action = "start"
)

// RunAction asks for an action. The workload may take a while to follow.
func (c *Client) RunAction(ctx context.Context, namespace, name string, action Action) error {
	return c.post(ctx, RDEAgentPath(namespace, name)+"/"+string(action), nil)
}

// LogOptions say which part of which log is wanted.
type LogOptions struct {
	// Container is empty for the workload's.
	Container        string
	Follow, Previous bool
	// Tail is a number of lines, or negative for all.
	Tail int64
}

// Logs opens the log of an RDEAgent's pod. The caller must close it.
func (c *Client) Logs(ctx context.Context, namespace, name string, options LogOptions) (io.ReadCloser, error) {
	query := url.Values{"container": {options.Container}, "follow": {strconv.FormatBool(options.Follow)}, "previous": {strconv.FormatBool(options.Previous)}}
	if options.Tail >= 0 {
		query.Set("tailLines", strconv.FormatInt(options.Tail, 10))
	}
	answer, err := c.do(ctx, call{method: http.MethodGet, path: RDEAgentPath(namespace, name) + "/logs", query: query, stream: true})
	if err == nil && answer.body == nil {
		err = fmt.Errorf("the server answered %d, with no log", answer.status)
	}
	return answer.body, err
}

// CreateAgentToken adds a token to an RDEAgent.
func (c *Client) CreateAgentToken(ctx context.Context, namespace, name string) (string, error) {
	return c.createToken(ctx, RDEAgentPath(namespace, name)+"/createToken", nil)
}

// CreateAgentCommand is CreateAgentToken, but returns a command line that starts the agent with the token.
func (c *Client) CreateAgentCommand(ctx context.Context, namespace, name string) (string, error) {
	token, err := postFor[Token](ctx, c, RDEAgentPath(namespace, name)+"/createToken", nil)
	if err == nil && token.Command == "" {
		err = errors.New("the server is too old to give the agent's command; upgrade it")
	}
	return token.Command, err
}

// CreateUserToken returns a token for a user. A zero lifetime means the
// server's default.
func (c *Client) CreateUserToken(ctx context.Context, user string, admin bool, lifetime time.Duration) (string, error) {
	request := UserTokenRequest{User: user, Admin: admin}
	if lifetime != 0 {
		request.LifetimeSeconds = new(int64(lifetime / time.Second))
	}
	return c.createToken(ctx, ActionPath("createUserToken"), request)
}

func (c *Client) createToken(ctx context.Context, path string, in any) (string, error) {
	out, err := postFor[Token](ctx, c, path, in)
	if err == nil && out.Token == "" {
		err = errors.New("the server's answer has no token")
	}
	return out.Token, err
}

// RevokeAgentTokens revokes all of an RDEAgent's tokens.
func (c *Client) RevokeAgentTokens(ctx context.Context, namespace, name string) error {
	return c.post(ctx, RDEAgentPath(namespace, name)+"/revokeTokens", nil)
}

// RevokeUserTokens revokes all the tokens that a user has now.
func (c *Client) RevokeUserTokens(ctx context.Context, user string) error {
	return c.post(ctx, ActionPath("revokeUserTokens"), UserRequest{User: user})
}

// RevokeToken revokes one token, an agent's or a user's.
func (c *Client) RevokeToken(ctx context.Context, token string) error {
	return c.post(ctx, ActionPath("revokeToken"), RevokeTokenRequest{Token: token})
}

// ActionPath returns the path of a built-in action or list that belongs to no resource.
func ActionPath(action string) string { return "/providers/" + Provider + "/" + action }
