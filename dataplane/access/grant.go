package access

import (
	"encoding/json"
	"net/netip"
	"slices"

	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/usertoken"
)

// A grant has the facts on which a connection was let in. No gateway knows of a connection while
// it is detached, so its agent keeps the grant, and has its own gateway check it. A grant opens
// nothing, and an agent that lies about one only keeps its own connection for longer.
type grant struct {
	Service    string             `json:"service"`
	Protocol   gatewaypb.Protocol `json:"protocol"`
	Client     netip.Addr         `json:"client"`
	OnLoopback bool               `json:"onLoopback,omitempty"`
	User       string             `json:"user,omitempty"`
	TokenID    string             `json:"tokenID,omitempty"`
	Claims     *usertoken.Claims  `json:"claims,omitempty"`
}

// Grant returns the user of a connection, if it has one, and its grant.
func (c *Connection) Grant(policy *route.Policy) (user string, _ []byte) {
	g := grant{Service: c.Service, Protocol: c.Protocol, Client: c.Client, OnLoopback: c.OnLoopback}
	if c.user != nil {
		g.User, g.TokenID = c.user.User, c.user.ID
		g.Claims = &usertoken.Claims{Admin: c.user.Admin, Generation: c.user.Generation, Parents: c.user.Parents}
		// The agent learns only of the groups that its service is shared with.
		service := policy.Service(c.Service)
		for _, group := range c.user.Groups {
			if service != nil && slices.Contains(service.GetSharedWith(), usertoken.GroupPrefix+group) {
				g.Claims.Groups = append(g.Claims.Groups, group)
			}
		}
	}
	encoded, _ := json.Marshal(g) // It has nothing that cannot be encoded.
	return c.tokenUser, encoded   // A public service does not mind that the token has expired meanwhile.
}

// ParseGrant returns the connection that a grant was made for. If it is not a grant, no policy allows the result.
func ParseGrant(encoded []byte) *Connection {
	var g grant
	if json.Unmarshal(encoded, &g) != nil {
		return new(Connection)
	}
	if g.Claims != nil {
		g.Claims.User, g.Claims.ID = g.User, g.TokenID
	}
	return &Connection{Service: g.Service, Protocol: g.Protocol, Client: g.Client, OnLoopback: g.OnLoopback, user: g.Claims}
}

// Allows reports whether a policy allows a connection now. It takes no lock.
func (a *Authorizer) Allows(policy *route.Policy, c *Connection) bool {
	return a.check(policy, c) == nil
}
