package restapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
)

// operationTimeout is how long an operation is waited for without an answer. The
// operation outlives a restart of the server, so its client should too.
const operationTimeout = 2 * time.Minute

// PollPause returns how long to pause in a wait that began at some time. It adds little to a short
// wait, and keeps a long one cheap.
func PollPause(began time.Time) time.Duration {
	return min(25*time.Millisecond+time.Since(began)/50, 250*time.Millisecond)
}

// A Write is what a request to change a resource began.
type Write struct {
	// Change is empty if there was nothing to delete.
	Change Change
	// Resource is the server's answer to a PUT or PATCH, as it was before any operation ended.
	Resource Resource
	// operation is the path of its status, unless it is complete.
	operation string
}

// Removed is the Change of a deletion.
const Removed Change = "deleted"

// GetResource returns the resource at a path.
func (c *Client) GetResource(ctx context.Context, path string) (Resource, error) {
	return get[Resource](ctx, c, path)
}

// ListResources returns all pages of the list at a path.
func (c *Client) ListResources(ctx context.Context, path string) ([]Resource, error) {
	return listAll[Resource](ctx, c, path)
}

func listAll[T any](ctx context.Context, c *Client, path string) (all []T, _ error) {
	for query := (url.Values{}); ; {
		var page Page[T]
		if _, err := c.do(ctx, call{method: http.MethodGet, path: path, query: query, out: &page}); err != nil {
			return nil, err
		}
		all = append(all, page.Value...)
		if page.NextLink == "" {
			return all, nil
		}
		// Only the position is taken from the link: behind a proxy its host may be
		// wrong, and the token must not go there.
		next, err := url.Parse(page.NextLink)
		if err != nil || next.Query().Get("$skipToken") == query.Get("$skipToken") {
			return nil, fmt.Errorf("the server's link to the next page leads nowhere: %q", page.NextLink)
		}
		query.Set("$skipToken", next.Query().Get("$skipToken"))
	}
}

// WriteOptions are the optional parts of a write.
type WriteOptions struct {
	DryRun bool
	// IfMatch is the ETag that the resource must have, or * if it need only exist. Otherwise the status is 412.
	IfMatch string
}

// WriteResource makes a PUT, PATCH or DELETE, of which the last takes a nil body.
func (c *Client) WriteResource(ctx context.Context, method, path string, body any, options WriteOptions) (w Write, _ error) {
	request := call{method: method, path: path, ifMatch: options.IfMatch, in: body}
	if options.DryRun {
		request.query = url.Values{"dryRun": {"true"}}
	}
	if method != http.MethodDelete {
		request.out = &w.Resource
	}
	answer, err := c.do(ctx, request)
	if err != nil {
		return Write{}, err
	}
	w.Change = Change(answer.header.Get(ChangeHeader))
	if method == http.MethodDelete && (answer.status != http.StatusNoContent || answer.repeated) {
		w.Change = Removed
	}
	if link, err := url.Parse(answer.header.Get(OperationHeader)); err == nil && strings.HasPrefix(link.Path, TeamsPath) {
		w.operation = link.Path
	}
	return w, nil
}

// SetService replaces what the workspace at a path has for one service, or with nil or an
// empty one removes that. It is refused with status 412 unless the workspace still has etag.
func (c *Client) SetService(ctx context.Context, path, etag, name string, service *WorkspaceService) (Write, error) {
	var given map[string]any
	data, _ := json.Marshal(service) // It has only plain values.
	if err := json.Unmarshal(data, &given); err != nil {
		return Write{}, err
	}
	var patch map[string]any
	if len(given) > 0 {
		// A merge patch keeps what it does not mention.
		patch = map[string]any{"port": nil, "protocol": nil, "access": nil, "sharedWith": nil, "rewriteHost": nil}
		maps.Copy(patch, given)
	}
	body := map[string]any{"properties": map[string]any{"services": map[string]any{name: patch}}}
	return c.WriteResource(ctx, http.MethodPatch, path, body, WriteOptions{IfMatch: etag})
}

// Await returns when a write is complete. It calls progress with each new message.
func (c *Client) Await(ctx context.Context, w Write, progress func(string)) error {
	var lastMessage string
	began := time.Now()
	for lastAnswer := began; w.operation != ""; {
		var status OperationStatus
		answer, err := c.do(ctx, call{method: http.MethodGet, path: w.operation, out: &status})
		switch {
		case err != nil && (!isTransient(answer.status, err) || time.Since(lastAnswer) > operationTimeout):
			return fmt.Errorf("the operation goes on, but cannot be followed: %w", err)
		case err != nil:
		case status.Error != nil:
			return status.Error
		case status.Status == Succeeded:
			return nil
		default:
			lastAnswer = time.Now()
			if status.Properties.Message != "" && status.Properties.Message != lastMessage {
				lastMessage = status.Properties.Message
				progress(lastMessage)
			}
		}
		if !backoff.Sleep(ctx, PollPause(began)) {
			return errors.Join(errors.New("the operation goes on by itself"), ctx.Err())
		}
	}
	return nil
}

// ProviderToken returns the token for a registered provider's sidecars.
func (c *Client) ProviderToken(ctx context.Context, namespace string) (string, error) {
	return c.createToken(ctx, ProvidersPath+"/"+namespace+"/listToken", nil)
}
