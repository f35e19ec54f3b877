package test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// This file checks that revoked access stays revoked, and that a stopped workload stays stopped.

func TestKeysGoWithTheAgentsAccess(t *testing.T) {
	t.Parallel()
	const own, key = "ssh-ed25519 AAAA own\n", "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJ6Yy0mYw9Qm1n3m0t8Zb7c0lq5Zc3m0t8Zb7c0lq5Zc3m0t alice"
	in := up(t)
	for name, c := range map[string]struct {
		end   string
		stops bool
	}{
		"offboarded":         {"offboard NAME", true},
		"deleted":            {"delete NAME", true},
		"revoked":            {"token revoke --agent NAME", false},
		"deleted-while-away": {"delete NAME", true},
	} {
		in.run(name, func(t *testing.T, in *install) {
			must.Do(t, in.cli.Apply(`{apiVersion: frp.byai.io/v1beta1, kind: RDEAgent, metadata: {name: `+name+`}, spec: {owner: `+name+`,
  services: [{name: ssh, port: 1, protocol: TCP}], sshPublicKeys: ["`+key+`"]}}`))
			file := writeFile(t, in.rig, "authorized_keys", own)
			has := func(want bool) error {
				text, _ := os.ReadFile(file)
				return equal("the key's being in "+string(text), strings.Contains(string(text), key) || string(text) != own, want)
			}
			s := &sleeper{workload: &workload{install: in, name: name, agentToken: in.token("agent", name)}}
			a := s.direct()
			a.Flags, a.Env = []string{"--token-file", writeFile(t, in.rig, "token", a.Token), "--authorized-keys", file, "--", "sleep", "600"}, []string{"TMPDIR=" + in.rig.Dir}
			a.Token = ""
			s.connect(a)
			rigtest.Eventually(t, func() error { return has(true) })

			away := strings.HasSuffix(name, "away")
			if away {
				exitsCleanlyOnSignal(t, s.agent)
			}
			in.warren(strings.Fields(strings.ReplaceAll(c.end, "NAME", name))...)
			if away {
				s.agent = in.start(a.Command())
			}
			rigtest.Eventually(t, func() error { return has(false) })
			if c.stops {
				must.Do(t, s.agent.WaitLog("stopping the command"))
			} else {
				// Replacing a token must not cost anyone their work.
				must.Do(t, s.agent.WaitLog("401"))
				rigtest.Expect(t, "the command's stops", s.stops(), 0)
			}
		})
	}
}

func TestApplyLeavesAStoppedWorkloadStopped(t *testing.T) {
	t.Parallel()
	in := up(t)
	w := in.expose(echoService(t))
	apply := func(suspended *bool, phase string) string {
		t.Helper()
		spec := rig.Spec{Owner: "alice", Suspended: suspended, Services: []rig.Service{echoService(t)}}
		manifest := must.Get(json.Marshal(rig.RDEAgent{APIVersion: "frp.byai.io/v1beta1", Kind: "RDEAgent", Metadata: rig.Metadata{Name: w.name}, Spec: spec}))(t)
		out := in.warren("apply", "-f", writeFile(t, in.rig, "manifest.json", string(manifest)))
		w.wait(rig.RDEAgent.Observed)
		rigtest.Expect(t, "the phase", w.status.Status.Phase, phase)
		return out
	}
	in.warren("stop", w.name)
	mentions(t, apply(nil, "Suspended"), "configured", "warren start "+w.name)
	must.Do(t, in.cli.Apply(strings.Replace(rig.Manifest(w.name, "alice", echoService(t)), `"owner"`, `"suspended": null, "owner"`, 1)))
	w.wait(rig.RDEAgent.Observed)
	rigtest.Expect(t, "the phase after a null", w.status.Status.Phase, "Suspended")
	apply(new(false), "Ready")
	apply(nil, "Ready")
	apply(new(true), "Suspended")
}
