// Package access is the gateway's third stage. It finds out who a client is, from a token
// or a browser's login, and decides whether they may use a service. It limits and logs
// connections, and ends those that stop being allowed.
package access

import (
	"errors"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/dataplane/internal/instance"
	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/listen"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/audit"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/usertoken"
)

// Forwarded is the protocol of a stream from another gateway.
const Forwarded = gatewaypb.Protocol_PROTOCOL_UNSPECIFIED

// Config describes an Authorizer. dataplane.Config explains the settings that it shares with that.
type Config struct {
	*instance.Instance
	Sockets *listen.Sockets
	Routes  *route.Table
	// Gateways returns how many gateways there are, including this one.
	Gateways func() int

	MaxConnections, MaxClientConnections int
	// AccessLog may be nil.
	AccessLog, AuditLog *slog.Logger
}

// An Authorizer holds what the checks for all workloads share.
type Authorizer struct {
	Config
	users   atomic.Pointer[users]
	audited audit.Repeats[auditEvent]
}

// users verifies users' tokens, and knows where browsers get one.
type users struct {
	*usertoken.Verifier
	signInURL string
}

// New returns an Authorizer that refuses all tokens until SetUserTokens.
func New(config Config) *Authorizer {
	a := &Authorizer{Config: config}
	a.SetUserTokens(nil)
	return a
}

// SetUserTokens replaces the keys and revocations. The caller then has each Workload Recheck.
func (a *Authorizer) SetUserTokens(state *gatewaypb.UserTokens) {
	a.users.Store(&users{usertoken.NewVerifier(state), state.GetSignInUrl()})
}

// Revoked reports whether a user's token or an Envoy's certificate has been revoked.
func (a *Authorizer) Revoked(claims *usertoken.Claims) bool { return a.users.Load().Revoked(claims) }

// Identify sets the user of a connection from a token. An invalid token is refused only
// later, and only if the service needs a user.
func (a *Authorizer) Identify(c *Connection, token string) { c.setUser(a.users.Load().Verify(token)) }

// A Connection is a TCP connection, a running HTTP request, or a stream that another
// gateway forwards. Limits, metrics and logs treat all three alike.
type Connection struct {
	// Cluster is the ID of a workload, or the name of another cluster.
	Cluster, Service string
	Protocol         gatewaypb.Protocol
	// Client is unknown for a forwarded stream that many requests share.
	Client netip.Addr
	Began  time.Time
	// OnLoopback says that no gateway or Envoy let the client in from beyond loopback.
	OnLoopback bool
	// Buffered says that HTTP/2 or the WebSocket of "warren connect" may buffer data for
	// the connection, beyond the tunnel's budget.
	Buffered bool
	// ByCookie says that the user is known from a browser's login.
	ByCookie bool
	// Movable says that the connection carries on elsewhere if this gateway stops, so draining
	// does not wait for it. Set it before Enter, or with SetMovable.
	Movable bool
	// Cancel ends the connection abruptly. It is not called once Leave has returned.
	Cancel func()

	user      *usertoken.Claims // nil without a valid token
	tokenErr  error             // why a token that was sent is not valid
	tokenUser string            // whose token it is, even if it has expired or been revoked
}

// TokenHasExpired reports whether that is why the connection has no user.
func (c *Connection) TokenHasExpired() bool { return errors.Is(c.tokenErr, usertoken.ErrExpired) }

// setUser takes the result of verifying a token.
func (c *Connection) setUser(claims *usertoken.Claims, err error) {
	if claims != nil {
		c.tokenUser = claims.User
	}
	c.user, c.tokenErr = claims, err
	if err != nil {
		c.user = nil
	}
}

// check returns why a policy does not allow a connection, or nil. It runs when the
// connection begins, and again whenever the policy or the revocations change.
func (a *Authorizer) check(policy *route.Policy, c *Connection) *problem.Problem {
	service := policy.Service(c.Service)
	if service == nil || c.Protocol != Forwarded && c.Protocol != service.GetProtocol() {
		return problem.NoSuchHost
	}
	// The client of a forwarded stream has been authorised by the gateway where it entered.
	if c.Protocol != Forwarded {
		if refused := a.authorize(policy, service, c); refused != nil {
			return refused
		}
	}
	if policy.GetSuspended() {
		return problem.Suspended
	}
	return nil
}

// authorize returns why a connection's address or user may not use a service, or nil.
func (a *Authorizer) authorize(policy *route.Policy, service *route.Service, c *Connection) *problem.Problem {
	public := service.GetAccess() == gatewaypb.Access_ACCESS_PUBLIC || service.GetPublicOnLoopback() && c.OnLoopback
	switch {
	case len(service.Networks) > 0 && !listen.Contains(service.Networks, c.Client):
		return problem.AddressNotAllowed
	// A shell has no login of its own, so it needs a user whatever the policy says.
	case public && c.Protocol != gatewaypb.Protocol_PROTOCOL_SSH:
		return nil
	case c.tokenErr != nil:
		return problem.BadToken(c.tokenErr)
	case c.user == nil:
		return problem.NoToken
	case a.Revoked(c.user):
		return problem.BadToken(usertoken.ErrRevoked)
	case service.GetAccess() == gatewaypb.Access_ACCESS_AUTHENTICATED,
		c.user.Admin, c.user.User == policy.GetOwner(), c.user.Among(service.GetSharedWith()):
		return nil
	}
	return problem.NotShared
}
