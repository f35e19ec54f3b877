package monitoring

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

func TestProgramsStaySmall(t *testing.T) {
	for programs, banned := range map[string]string{"cmd/...": "github.com/grafana/", "cmd/warren-agent": "github.com/prometheus/"} {
		deps := string(must.Get(exec.Command("go", "list", "-deps", rig.Module+"/"+programs).Output())(t))
		if !strings.Contains(deps, rig.Module+"/agent\n") || strings.Contains(deps, banned) {
			t.Errorf("%s should have the agent and nothing of %s, and has:\n%s", programs, banned, deps)
		}
	}
}
