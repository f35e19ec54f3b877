package provider

import (
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	statusesPath = "/locations/global/operationStatuses/"
	resultsPath  = "/locations/global/operationResults/"

	// synchronousTimeout is how long a synchronous request waits, before it is answered as a long-running one.
	synchronousTimeout = 20 * time.Second
)

func (p *Provider) operationPath(r *Request, kind string, op *operation) string {
	return "/subscriptions/" + r.Team + "/providers/" + p.Namespace + kind + op.ID
}

// addPolling tells the client where to follow an operation.
func (p *Provider) addPolling(response *arm.Response, r *Request, op *operation) {
	query := url.Values{"api-version": {r.Query.Version()}}
	response.Header["Retry-After"] = p.retryAfter()
	response.Header[restapi.OperationHeader] = arm.Link(r.Request, p.operationPath(r, statusesPath, op), query)
	if response.Status == http.StatusAccepted {
		response.Header["Location"] = arm.Link(r.Request, p.operationPath(r, resultsPath, op), query)
	}
}

func (p *Provider) retryAfter() string { return strconv.Itoa(int(p.RetryAfter.Seconds())) }

func (p *Provider) accepted(r *Request, op *operation) arm.Response {
	response := arm.Response{Status: http.StatusAccepted, Header: map[string]string{}}
	p.addPolling(&response, r, op)
	return response
}

// awaitSynchronous waits for the operation that a request has started, if its type is
// synchronous, and returns the record to answer with.
func (c collection) awaitSynchronous(r *Request, started *record) (*record, error) {
	if !started.busy() || c.kind.GetMode() != corepb.Mode_MODE_SYNCHRONOUS {
		return started, nil
	}
	pause := backoff.Backoff{Min: 4 * time.Millisecond, Max: 200 * time.Millisecond}
	for deadline := time.Now().Add(synchronousTimeout); time.Now().Before(deadline) && pause.Wait(r.Context()); {
		// The operation stands whatever happens here, so an error only means looking again.
		op, now, _ := c.findOperation(r.Context(), started.Operation.ID)
		if op == nil || !op.ended() {
			continue
		}
		if now.Operation != op {
			now = started // Another request has come since.
			now.Operation, now.State = op, op.status()
		}
		return now, op.failure()
	}
	return started, nil
}

func (p *Provider) visibleOperation(r *Request) (*operation, *record, error) {
	id := r.Params["operation"]
	op, resource, err := p.findOperation(r.Context(), id)
	a, _ := parseOperationID(id)
	if err == nil && (op == nil || a.team != r.Team || !r.Admin && r.User != op.By && r.User != op.Owner) {
		err = arm.Refuse(http.StatusNotFound, "OperationNotFound", "", "there is no such operation; they are kept for %v after their end", p.OperationTTL)
	}
	return op, resource, err
}

func (p *Provider) getStatus(r *Request) (arm.Response, error) {
	op, _, err := p.visibleOperation(r)
	if err != nil {
		return arm.Response{}, err
	}
	response := arm.Response{Status: http.StatusOK, Body: restapi.OperationStatus{
		ID: p.operationPath(r, statusesPath, op), Name: op.ID, Status: op.status(), StartTime: op.Started, EndTime: op.Ended,
		PercentComplete: op.Percent, Error: op.Error, Properties: restapi.OperationProgress{Message: op.Progress, LastFault: op.Fault},
	}}
	if !op.ended() {
		response.Header = map[string]string{"Retry-After": p.retryAfter()}
	}
	return response, nil
}

func (p *Provider) getResult(r *Request) (arm.Response, error) {
	op, resource, err := p.visibleOperation(r)
	switch {
	case err != nil:
		return arm.Response{}, err
	case !op.ended():
		return p.accepted(r, op), nil
	case op.Error != nil:
		return arm.Response{}, op.failure()
	case op.Verb != corepb.Verb_VERB_PUT:
		return resultResponse(op.Result), nil
	case !resource.exists():
		return arm.Response{}, arm.Refuse(http.StatusNotFound, restapi.CodeNotFound, "", "the operation succeeded, but its resource has since been deleted")
	}
	body, err := p.render(r, resource)
	return arm.Response{Status: http.StatusOK, Header: map[string]string{"ETag": body.ETag}, Body: body}, err
}
