package api

import (
	"context"
	"net/http"
	"net/url"
)

// WorkloadsNamed returns those called NAME or OWNER.NAME that the caller may reach,
// their own first. It stops after one page.
func (c *Client) WorkloadsNamed(ctx context.Context, name string) ([]Workload, error) {
	var page WorkloadList
	_, err := c.do(ctx, call{method: http.MethodGet, path: WorkloadsPath, query: url.Values{"name": {name}}, out: &page})
	return page.Value, err
}
