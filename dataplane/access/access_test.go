package access

import (
	"net/netip"
	"testing"

	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/usertoken"
)

func TestAccess(t *testing.T) {
	const http = gatewaypb.Protocol_PROTOCOL_HTTP
	p := route.NewPolicy(&gatewaypb.Workload{Owner: "alice", Services: []*gatewaypb.Service{
		{Name: "public", Protocol: http, Access: gatewaypb.Access_ACCESS_PUBLIC},
		{Name: "authenticated", Protocol: http, Access: gatewaypb.Access_ACCESS_AUTHENTICATED},
		{Name: "owner", Protocol: http, Access: gatewaypb.Access_ACCESS_OWNER, SharedWith: []string{"bob"}},
		{Name: "future", Protocol: http, Access: 99},
		{Name: "elsewhere", Protocol: http, Access: gatewaypb.Access_ACCESS_PUBLIC, AllowFrom: []string{"10.0.0.0/8", "nonsense"}},
		{Name: "tcp", Protocol: gatewaypb.Protocol_PROTOCOL_TCP, Access: gatewaypb.Access_ACCESS_PUBLIC},
	}})
	a := New(Config{})
	a.SetUserTokens(&gatewaypb.UserTokens{RevokedIds: []string{"stolen"}})
	services := []string{"public", "authenticated", "owner", "future", "elsewhere", "tcp", "missing"}

	for name, c := range map[string]struct {
		conn Connection
		want [7]int
	}{
		"anonymous": {Connection{}, [...]int{0, 401, 401, 401, 403, 404, 404}},
		"expired":   {Connection{tokenErr: usertoken.ErrExpired}, [...]int{0, 401, 401, 401, 403, 404, 404}},
		"revoked":   {Connection{user: &usertoken.Claims{User: "alice", ID: "stolen"}}, [...]int{0, 401, 401, 401, 403, 404, 404}},
		"other":     {Connection{user: &usertoken.Claims{User: "carol"}}, [...]int{0, 0, 403, 403, 403, 404, 404}},
		"shared":    {Connection{user: &usertoken.Claims{User: "bob"}}, [...]int{0, 0, 0, 403, 403, 404, 404}},
		"owner":     {Connection{user: &usertoken.Claims{User: "alice"}}, [...]int{0, 0, 0, 0, 403, 404, 404}},
		"admin":     {Connection{user: &usertoken.Claims{User: "root", Admin: true}}, [...]int{0, 0, 0, 0, 403, 404, 404}},
	} {
		for i, service := range services {
			conn, got := c.conn, 0
			conn.Service, conn.Protocol, conn.Client = service, http, netip.MustParseAddr("192.0.2.1")
			if refused := a.check(p, &conn); refused != nil {
				got = refused.Status
			}
			if got != c.want[i] {
				t.Errorf("%s at %s: status %d, want %d", name, service, got, c.want[i])
			}
		}
	}
}
