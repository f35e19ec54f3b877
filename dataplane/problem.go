package dataplane

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"strings"

	"github.com/warren-rde/warren/internal/tunnel"
)

// A problem is why the gateway did not pass something on.
type problem struct {
	status int
	// reason is for programs: a metric's label, and the Warren-Error header.
	reason string
	// what and remedy are for people. Text in backquotes is a command or a field.
	what, remedy string
}

var (
	errMethod     = &problem{http.StatusBadRequest, "bad_method", "The request's method is not one word", "Use one such as `GET`."}
	errNoSuchHost = &problem{http.StatusNotFound, "unknown_host", "No service has this address",
		"Check it against `warren get`, which lists each service's address."}
	errNoToken = &problem{http.StatusUnauthorized, "no_token", "This service is private",
		"Open it in a browser to sign in. A script sends a user token in the `Warren-Token` header."}
	errNotShared = &problem{http.StatusForbidden, "not_shared", "This service is not shared with you",
		"Ask its owner to add you, with `warren share` or in its `sharedWith`."}
	errAddress = &problem{http.StatusForbidden, "address", "This service does not accept your network address",
		"Connect from a network in its `allowFrom`, or ask its owner to add yours."}
	errSuspended = &problem{http.StatusServiceUnavailable, "suspended", "This workload is suspended",
		"Start it with `warren start NAME`, or set `suspended: false`."}
	errAsleep = &problem{http.StatusServiceUnavailable, "asleep", "This workload is asleep",
		"A page's own requests do not wake it. Reload the page."}
	errWaking = &problem{http.StatusServiceUnavailable, "waking", "Waking the workload",
		"This page goes on by itself as soon as the service is up."}
	errWakeFailed = &problem{http.StatusServiceUnavailable, "wake_failed", "The workload could not be woken",
		"`warren describe NAME` says more. The next connection tries again."}
	errWakeTimeout = &problem{http.StatusGatewayTimeout, "wake_timeout", "The service did not start in time",
		"`warren describe NAME` says more. The next connection waits again."}
	errTooManyWaiting = &problem{http.StatusServiceUnavailable, "wake_limit", "Too many connections are waiting for the workload to wake",
		"Try again in a moment."}
	errNoAgent = &problem{http.StatusServiceUnavailable, "no_agent", "The workload's agent is not connected",
		"Start `warren-agent` beside the workload. `warren describe NAME` shows its state."}
	errNotListening = &problem{http.StatusBadGateway, "not_listening", "The service is not running",
		"The agent is connected, but nothing listens on the service's port on its localhost. Start the service and try again."}
	errPortNotAllowed = &problem{http.StatusBadGateway, "port_not_allowed", "The agent may not reach this service",
		"Its `--allow-ports` leaves the port out, or another user's program listens there. Name the port in `--allow-ports` to permit it."}
	errAgentDescriptors = &problem{http.StatusServiceUnavailable, "agent_descriptor_limit", "The workload's agent has run out of file descriptors",
		"Try again when some connections have ended, or raise the agent's limit on open files."}
	errBadResponse = &problem{http.StatusBadGateway, "bad_response", "The service gave no valid answer",
		"It closed the connection, or does not speak plain HTTP on its port. A gRPC service needs `appProtocol: h2c`."}
	errLoop = &problem{http.StatusLoopDetected, "loop", "The service's port is the gateway's own",
		"The agent runs on the gateway's machine, where Warren itself listens on that port. Give the service another."}
	errTunnelLost = &problem{http.StatusBadGateway, "tunnel_lost", "The connection to the workload broke",
		"The request may have reached the service. Try again if repeating it is safe."}
	errWorkloadLimit = &problem{http.StatusServiceUnavailable, "workload_limit", "The workload has too many connections",
		"Try again when some have ended."}
	errClientLimit = &problem{http.StatusTooManyRequests, "client_limit", "You have too many connections to this workload",
		"Try again when some have ended."}
	errNoControlPlane = &problem{http.StatusServiceUnavailable, "no_control_plane", "The control plane cannot be reached",
		"Workloads keep running. Try again in a moment."}

	errNotAgent = &problem{http.StatusBadRequest, "not_websocket", "This address is for agents, which connect by WebSocket",
		"A proxy on the way must pass the `Upgrade` header."}
	errNotAgentPath = &problem{http.StatusNotFound, "not_found", "There is no WebSocket at this path",
		"Agents connect at `/ws`."}
	errAgentToken = &problem{http.StatusUnauthorized, "agent_token", "The agent token is wrong or revoked, or its RDEAgent is deleted or in conflict",
		"Get a new one with `warren token agent NAME`."}
	errAgentDeleted = &problem{http.StatusGone, "agent_token", "The agent's RDEAgent has been deleted",
		"Create it again, and get a new token with `warren token agent NAME`."}
	errNotAgentToken = &problem{http.StatusUnauthorized, "agent_token", "That is not an agent token, which starts with wra_",
		"Get one with `warren token agent NAME`, and pass a file with `--token-file`."}
	errOtherWorkload = &problem{http.StatusForbidden, "other_workload", "The token belongs to another workload",
		"Get the right one with `warren token agent NAME`."}
	errSharedToken = &problem{http.StatusForbidden, "other_workload", "The token belongs to several workloads",
		"Say which one this is with `--workload NAMESPACE/NAME`."}
	errTooManyAgents = &problem{http.StatusTooManyRequests, "agent_limit", "Too many agents are connecting",
		"Run one agent for each RDEAgent."}
	errDraining = &problem{http.StatusServiceUnavailable, "draining", "This gateway is shutting down",
		"Another, or its successor, will answer."}
)

func badToken(err error) *problem {
	return &problem{http.StatusUnauthorized, "bad_token", "This service is private, and " + err.Error(),
		"In a browser, reload the page. For a script, get a new one with `warren token user NAME`."}
}

func (p *problem) Error() string { return p.what }

// because returns the problem with a cause, if there is one.
func (p *problem) because(cause string) *problem {
	explained := *p
	if cause != "" {
		explained.what += ": " + cause
	}
	return &explained
}

// explain returns the problem behind a failure to use a service.
func explain(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if errors.Is(err, tunnel.ErrLost) {
		return errTunnelLost
	}
	return cmp.Or(agentRefusal(err), errBadResponse)
}

// agentRefusal returns nil unless err says that the service was never reached.
func agentRefusal(err error) *problem {
	code, _ := errors.AsType[tunnel.Code](err)
	switch code {
	case tunnel.NoSession:
		return errNoAgent
	case tunnel.NotListening, tunnel.UnknownService:
		return errNotListening
	case tunnel.PortNotAllowed:
		return errPortNotAllowed
	case tunnel.Overloaded:
		return errWorkloadLimit
	case tunnel.NoDescriptors:
		return errAgentDescriptors
	case tunnel.Loop:
		return errLoop
	}
	return nil
}

func (p *problem) line() string { return p.what + ". " + p.remedy }

//go:embed problem.html
var pageSource string

var page = template.Must(template.New("problem").Parse(pageSource))

// reloadScript is the progress page's. A Refresh header does not reload an address
// that has a fragment in every browser.
const reloadScript = "setTimeout(() => location.reload(), 500)"

var reloadSource = "'sha256-" + base64.StdEncoding.EncodeToString(new(sha256.Sum256([]byte(reloadScript)))[:]) + "'"

// write answers a browser with a page, and anything else with a line.
func (p *problem) write(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	clear(header)
	header.Set(tunnel.ErrorHeader, p.reason)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	if p.status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", tokenHeader)
	}
	if !strings.Contains(r.Header.Get("Accept"), "text/html") {
		header.Set("Content-Type", "text/plain; charset=utf-8")
		w.WriteHeader(p.status)
		fmt.Fprintln(w, p.line())
		return
	}

	type span struct {
		Text string
		Code bool
	}
	var remedy []span
	for i, text := range strings.Split(p.remedy, "`") {
		remedy = append(remedy, span{text, i%2 == 1})
	}
	header.Set("Content-Type", "text/html; charset=utf-8")
	content := map[string]any{"Status": p.status, "What": p.what, "Remedy": remedy, "Host": r.Host}
	allowed := "default-src 'none'; style-src 'unsafe-inline'"
	if p.reason == errWaking.reason {
		content["Reload"], allowed = template.JS(reloadScript), allowed+"; script-src "+reloadSource //nolint:gosec // A constant.
		header.Set("Retry-After", "1")
	}
	header.Set("Content-Security-Policy", allowed)
	w.WriteHeader(p.status)
	_ = page.Execute(w, content) // It fails only if the client has gone.
}
