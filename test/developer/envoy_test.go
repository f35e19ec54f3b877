//go:build e2e

package developer

import (
	"net"
	"strconv"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestEnvoy(t *testing.T) {
	t.Parallel()
	if _, err := rig.FindEnvoy(); err != nil {
		rigtest.Missing(t, err.Error())
	}
	for name, test := range map[string]func(*installation){"sleep": checkSleepingWorkspace, "transparency": checkConnectionEnds, "revocation": checkRevocation, "shell": checkBuiltInSSH} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const ip = "127.0.0.3"
			s := up(t)
			_, err := s.rig.StartEnvoy(s.admin, ip)
			must.Do(t, err)
			// The certificate has only the relay's address.
			s.addLoadBalancer(net.JoinHostPort(ip, strconv.Itoa(s.userGateway.HTTPSPort)))
			test(s)
		})
	}
}
