package problem

import (
	"net/http"

	"github.com/warren-rde/warren/internal/tunnel"
)

// A request can be malformed, or lead nowhere.
var (
	BadMethod = &Problem{http.StatusBadRequest, "bad_method", "The request's method is not one word",
		"Use one such as `GET`."}
	NoSuchHost = &Problem{http.StatusNotFound, "unknown_host", "No service has this address",
		"Check it against `warren get`, which lists each service's address."}
	NoControlPlane = &Problem{http.StatusServiceUnavailable, "no_control_plane", "The control plane cannot be reached",
		"Workloads keep running. Try again in a moment."}
)

// A client can lack access.
var (
	NoToken = &Problem{http.StatusUnauthorized, "no_token", "This service is private",
		"Open it in a browser to sign in. A script sends a user token in the `Warren-Token` header."}
	NotShared = &Problem{http.StatusForbidden, "not_shared", "This service is not shared with you",
		"Ask its owner to add you, with `warren share` or in its `sharedWith`."}
	AddressNotAllowed = &Problem{http.StatusForbidden, "address", "This service does not accept your network address",
		"Connect from a network in its `allowFrom`, or ask its owner to add yours."}
	CrossSite = &Problem{http.StatusForbidden, "cross_site", "A page of another site sent this request",
		"Only the workload's own pages can use your login to it. Open its address directly."}
	NoHTTPS = &Problem{http.StatusForbidden, "no_https", "This service is private, and signing in needs HTTPS",
		"Open its https address. If it has none, an administrator must set `--public-url` to one."}
	SignInExpired = &Problem{http.StatusBadRequest, "sign_in_failed", "This sign-in has expired, or began in another browser",
		"Open the service's address again, with cookies allowed."}
)

// A limit can be reached.
var (
	WorkloadLimit = &Problem{http.StatusServiceUnavailable, "workload_limit", "The workload has too many connections",
		"Try again when some have ended."}
	ClientLimit = &Problem{http.StatusTooManyRequests, "client_limit", "You have too many connections to this workload",
		"Try again when some have ended."}
	TooManyWaiting = &Problem{http.StatusServiceUnavailable, "wake_limit", "Too many connections are waiting for the workload to wake",
		"Try again in a moment."}
	NoDescriptors = &Problem{http.StatusServiceUnavailable, "descriptor_limit", "The gateway has run out of file descriptors",
		"Try again in a moment. An administrator can raise its limit on open files."}
	AgentNoDescriptors = &Problem{http.StatusServiceUnavailable, "agent_descriptor_limit", "The workload's agent has run out of file descriptors",
		"Try again when some connections have ended, or raise the agent's limit on open files."}
)

// A workload can be down.
var (
	Suspended = &Problem{http.StatusServiceUnavailable, "suspended", "This workload is suspended",
		"Start it with `warren start NAME`, or set `suspended: false`."}
	Asleep = &Problem{http.StatusServiceUnavailable, "asleep", "This workload is asleep",
		"A page's own requests do not wake it. Reload the page."}
	Waking = &Problem{http.StatusServiceUnavailable, "waking", "Waking the workload",
		"This page goes on by itself as soon as the service is up."}
	WakeFailed = &Problem{http.StatusServiceUnavailable, "wake_failed", "The workload could not be woken",
		"`warren describe NAME` says more. The next connection tries again."}
	WakeTimeout = &Problem{http.StatusGatewayTimeout, "wake_timeout", "The service did not start in time",
		"`warren describe NAME` says more. The next connection waits again."}
)

// An agent or its service can fail.
var (
	NoAgent = &Problem{http.StatusServiceUnavailable, "no_agent", "The workload's agent is not connected",
		"`warren describe NAME` shows its state. Unless Warren runs the workload, start `warren-agent` or `warren expose` beside it."}
	NotListening = &Problem{http.StatusBadGateway, "not_listening", "The service is not running",
		"The agent is connected, but nothing listens on the service's port on its localhost. Start the service and try again."}
	PortNotAllowed = &Problem{http.StatusBadGateway, "port_not_allowed", "The agent may not reach this service",
		"Its `--allow-ports` leaves the port out, or another user's program listens there. Name the port in `--allow-ports` to permit it."}
	FlowAsleep = &Problem{http.StatusConflict, "asleep", "The workload is asleep, and a client that has never been answered does not wake it again",
		"Restart the client, or run `warren wake`."}
	UDPOff = &Problem{http.StatusBadGateway, "udp_off", "The workload's agent is too old to serve UDP",
		"Upgrade `warren-agent`, or restart the workload if Warren runs it."}
	SSHOff = &Problem{http.StatusBadGateway, "ssh_off", "The workload's agent does not serve SSH",
		"Start `warren-agent` or `warren expose` with `--ssh`. An agent that lacks that flag is too old."}
	SSHDown = &Problem{http.StatusBadGateway, NotListening.Reason, "The SSH server in the workload's container is not running",
		"`warren describe NAME` and `warren logs NAME` may say why."}
	BadResponse = &Problem{http.StatusBadGateway, "bad_response", "The service gave no valid answer",
		"It closed the connection, or does not speak plain HTTP on its port. A gRPC service needs `appProtocol: h2c`."}
	Loop = &Problem{http.StatusLoopDetected, "loop", "The service's port is the gateway's own",
		"The agent runs on the gateway's machine, where Warren itself listens on that port. Give the service another."}
	TunnelLost = &Problem{http.StatusBadGateway, "tunnel_lost", "The connection to the workload broke",
		"The request may have reached the service. Try again if repeating it is safe."}
)

// "warren connect" gets its own wording.
var (
	ConnectNotWebSocket = &Problem{http.StatusBadRequest, "not_websocket", "This address is for `warren connect`, which uses a WebSocket",
		"A proxy on the way must pass the `Upgrade` header."}
	NoSuchService = &Problem{http.StatusNotFound, tunnel.NoSuchService, "The workload does not exist, or has no such service of this protocol",
		"`warren doctor` lists those that you can reach."}
	CutOff = &Problem{http.StatusBadGateway, tunnel.CutOff, "The connection was cut off before its end",
		"The service may have stopped, or the workload gone to sleep."}
	BadResume = &Problem{http.StatusBadRequest, tunnel.CannotResume, "The request cannot be served",
		"The tunnel protocol's documentation has the format."}
	LoginExpired = &Problem{http.StatusUnauthorized, tunnel.LoginExpired, "The connection cannot be resumed, because the token has expired",
		"Sign in with `warren login`."}
	CannotResume = &Problem{http.StatusGone, tunnel.CannotResume, "The connection cannot be resumed",
		"Connect again. `warren doctor NAME` shows the workload's state."}
	ConnectTunnelLost = &Problem{http.StatusBadGateway, TunnelLost.Reason, "The connection to the workload's agent broke",
		"Connect again. `warren doctor NAME` shows its state."}
)

// An agent can be refused.
var (
	AgentNotWebSocket = &Problem{http.StatusBadRequest, "not_websocket", "This address is for agents, which connect by WebSocket",
		"A proxy on the way must pass the `Upgrade` header."}
	NotAgentPath = &Problem{http.StatusNotFound, "not_found", "There is no WebSocket at this path",
		"Agents connect at `/ws`."}
	BadAgentToken = &Problem{http.StatusUnauthorized, "agent_token", "The agent token is wrong or revoked, or its RDEAgent is deleted or in conflict",
		"Get a new one with `warren token agent NAME`."}
	AgentDeleted = &Problem{http.StatusGone, "agent_token", "The agent's RDEAgent has been deleted",
		"Create it again, and get a new token with `warren token agent NAME`."}
	NotAgentToken = &Problem{http.StatusUnauthorized, "agent_token", "That is not an agent token, which starts with wra_",
		"Get one with `warren token agent NAME`, and pass a file with `--token-file`."}
	OtherWorkload = &Problem{http.StatusForbidden, "other_workload", "The token belongs to another workload",
		"Get the right one with `warren token agent NAME`."}
	SharedToken = &Problem{http.StatusForbidden, "other_workload", "The token belongs to several workloads",
		"Say which one this is with `--workload NAMESPACE/NAME`."}
	TooManyAgents = &Problem{http.StatusTooManyRequests, "agent_limit", "Too many agents are connecting",
		"Run one agent for each RDEAgent."}
	Draining = &Problem{http.StatusServiceUnavailable, "draining", "This gateway is shutting down",
		"Another, or its successor, will answer."}
)

// The routes and clusters of a foreign xDS server can fail.
var (
	NoRoute = &Problem{http.StatusNotFound, "no_route", "No route matches this request",
		"The admin port's `/config_dump` shows the routes."}
	NoUpstream = &Problem{http.StatusServiceUnavailable, "no_upstream", "The route's cluster has no healthy endpoint",
		"The admin port's `/config_dump` shows the clusters."}
	UpstreamFailed = &Problem{http.StatusBadGateway, "upstream_failed", "The upstream server gave no valid answer",
		"Try again if repeating the request is safe."}
	UpstreamTimeout = &Problem{http.StatusGatewayTimeout, "upstream_timeout", "The upstream server did not answer in time",
		"The route's `timeout` sets the limit."}
)

// BadToken returns the problem for a user token that does not verify.
func BadToken(err error) *Problem {
	return &Problem{http.StatusUnauthorized, "bad_token", "This service is private, and " + err.Error(),
		"In a browser, reload the page. For a script, get a new one with `warren token user NAME`."}
}
