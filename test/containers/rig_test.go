//go:build e2e && linux

package containers

import (
	"os"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/engine"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// If this fails, so will the others, and Warren is not the cause.
func TestRig(t *testing.T) {
	t.Parallel()
	repo := must.Get(eng.NewRepo("rig", map[string]string{"file": "cloned "}))(t)
	key := must.Get(os.ReadFile(eng.GitKey))(t)
	out := must.Get(eng.Output("run", "--rm", "--env", "KEY="+string(key), engine.NonRoot, "bash", "-ec", `cd; umask 077; echo "$KEY" >key
		git clone -q `+repo.URL+` https
		git -c core.sshCommand='ssh -i key -o StrictHostKeyChecking=no' clone -q `+repo.SSH+` ssh
		cat https/file ssh/file; whoami`))(t)
	rigtest.Expect(t, "the output", out, "cloned cloned dev")
}
