package dataplane

import (
	"net/netip"
	"testing"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/usertoken"
)

func TestAccess(t *testing.T) {
	const http = gatewaypb.Protocol_PROTOCOL_HTTP
	p := newPolicy(&gatewaypb.Workload{Owner: "alice", Services: []*gatewaypb.Service{
		{Name: "public", Protocol: http, Access: gatewaypb.Access_ACCESS_PUBLIC},
		{Name: "authenticated", Protocol: http, Access: gatewaypb.Access_ACCESS_AUTHENTICATED},
		{Name: "owner", Protocol: http, Access: gatewaypb.Access_ACCESS_OWNER, SharedWith: []string{"bob"}},
		{Name: "future", Protocol: http, Access: 99},
		{Name: "elsewhere", Protocol: http, Access: gatewaypb.Access_ACCESS_PUBLIC, AllowFrom: []string{"10.0.0.0/8", "nonsense"}},
		{Name: "tcp", Protocol: gatewaypb.Protocol_PROTOCOL_TCP, Access: gatewaypb.Access_ACCESS_PUBLIC},
	}})
	users := usertoken.NewVerifier(&gatewaypb.UserTokens{RevokedIds: []string{"stolen"}})
	services := []string{"public", "authenticated", "owner", "future", "elsewhere", "tcp", "missing"}

	for name, c := range map[string]struct {
		visit
		want [7]int
	}{
		"anonymous": {visit{}, [...]int{0, 401, 401, 401, 403, 404, 404}},
		"expired":   {visit{tokenErr: usertoken.ErrExpired}, [...]int{0, 401, 401, 401, 403, 404, 404}},
		"revoked":   {visit{user: &usertoken.Claims{User: "alice", ID: "stolen"}}, [...]int{0, 401, 401, 401, 403, 404, 404}},
		"other":     {visit{user: &usertoken.Claims{User: "carol"}}, [...]int{0, 0, 403, 403, 403, 404, 404}},
		"shared":    {visit{user: &usertoken.Claims{User: "bob"}}, [...]int{0, 0, 0, 403, 403, 404, 404}},
		"owner":     {visit{user: &usertoken.Claims{User: "alice"}}, [...]int{0, 0, 0, 0, 403, 404, 404}},
		"admin":     {visit{user: &usertoken.Claims{User: "root", Admin: true}}, [...]int{0, 0, 0, 0, 403, 404, 404}},
	} {
		for i, service := range services {
			v, got := c.visit, 0
			v.service, v.protocol, v.client = service, http, netip.MustParseAddr("192.0.2.1")
			if refused := p.check(&v, users); refused != nil {
				got = refused.status
			}
			if got != c.want[i] {
				t.Errorf("%s at %s: status %d, want %d", name, service, got, c.want[i])
			}
		}
	}
}

func TestOneIPv6NetworkIsOneClient(t *testing.T) {
	at := func(addr string) client { return (&visit{client: netip.MustParseAddr(addr)}).counted() }
	if at("2001:db8::1") != at("2001:db8::2") || at("2001:db8::1") == at("2001:db8:0:1::1") || at("192.0.2.1") == at("192.0.2.2") {
		t.Error("addresses are grouped wrongly")
	}
	if (&visit{}).counted() != (client{}) {
		t.Error("an unknown client counts as someone")
	}
}
