package access

import (
	"testing"

	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/usertoken"
)

// Validation refuses such a policy, and a gateway does not rely on that.
func TestShellIsNeverPublic(t *testing.T) {
	const ssh = gatewaypb.Protocol_PROTOCOL_SSH
	policy := route.NewPolicy(&gatewaypb.Workload{Owner: "alice", Services: []*gatewaypb.Service{
		{Name: "ssh", Protocol: ssh, Access: gatewaypb.Access_ACCESS_PUBLIC, PublicOnLoopback: true},
	}})
	owner := &usertoken.Claims{User: "alice"}
	for name, test := range map[string]struct {
		conn Connection
		want *problem.Problem
	}{
		"the owner":      {Connection{Protocol: ssh, user: owner}, nil},
		"on loopback":    {Connection{Protocol: ssh, OnLoopback: true}, problem.NoToken},
		"another user":   {Connection{Protocol: ssh, user: &usertoken.Claims{User: "bob"}}, problem.NotShared},
		"by a TCP port":  {Connection{Protocol: gatewaypb.Protocol_PROTOCOL_TCP, user: owner}, problem.NoSuchHost},
		"by a host name": {Connection{Protocol: gatewaypb.Protocol_PROTOCOL_HTTP, user: owner}, problem.NoSuchHost},
	} {
		test.conn.Service = "ssh"
		if got := New(Config{}).check(policy, &test.conn); got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
