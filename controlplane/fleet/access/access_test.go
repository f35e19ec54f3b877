package access

import (
	"fmt"
	"testing"

	"github.com/warren-rde/warren/crds"
)

func TestDefaults(t *testing.T) {
	spec := crds.RDEAgentSpec{Services: []crds.Service{
		{Name: "db", Protocol: "TCP"},
		{Name: "ssh", Protocol: "tcp"},
		{Name: "fixed", Protocol: "TCP", ExternalPort: 2000},
		{Name: "shared", Protocol: "TCP", SharedWith: []string{"bob"}},
		{Name: "open", Protocol: "TCP", Access: crds.AccessPublic},
		{Name: "web", Protocol: "HTTP"},
	}}
	// The last of each is localTarget's. A star marks what is public only on loopback.
	for defaults, want := range map[Defaults]string{
		{}:                                      "[public* public public owner public owner public]",
		{IdentityProvider: true}:                "[public* public* public owner public owner public*]",
		{Exposed: true}:                         "[owner public public owner public owner public]",
		{Exposed: true, IdentityProvider: true}: "[owner owner public owner public owner owner]",
		{Exposed: true, TCP: crds.AccessPublic}: "[public public public owner public owner public]",
		{TCP: crds.AccessOwner}:                 "[owner owner owner owner public owner owner]",
	} {
		var got []crds.Access
		for _, spec := range []crds.RDEAgentSpec{spec, {LocalTarget: "localhost:22"}} {
			for i, s := range defaults.Services(&spec) {
				if defaults.OnLoopbackOnly(spec.EffectiveServices()[i], spec.LocalTarget != "") {
					s.Access += "*"
				}
				got = append(got, s.Access)
			}
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%+v gives %v, want %s", defaults, got, want)
		}
	}
}
