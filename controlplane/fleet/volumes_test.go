package fleet

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
)

func TestPodSleepsOnlyIfItsFilesLast(t *testing.T) {
	mounted := func(volume, mount string) string {
		return "podTemplate: {spec: {volumes: [{name: v, " + volume + "}], containers: [{name: workload, volumeMounts: [{mountPath: /v, " + mount + "}]}]}}"
	}
	const claim = "persistentVolumeClaim: {claimName: c}"
	for fields, sleeps := range map[string]bool{
		"":                false,
		"ephemeral: true": true,
		"storage: [{name: home, size: 1Gi, mountPath: /home}]":               true,
		mounted(claim, "name: v"):                                            true,
		mounted(claim, "name: v, readOnly: true"):                            false,
		mounted(claim, "name: other"):                                        false,
		strings.Replace(mounted(claim, "name: v"), "workload", "sidecar", 1): false,
		"podTemplate: {spec: {containers: [{name: workload, volumeMounts: [{name: homes, mountPath: /home}]}]}}": true,
		mounted("emptyDir: {}", "name: v"): false,
	} {
		t.Run(fields, func(t *testing.T) {
			s := settings()
			s.Kubernetes, s.PodDefaults = true, []byte(`{"spec": {"volumes": [{"name": "homes", "nfs": {"server": "nfs", "path": "/"}}]}}`)
			w := &sleepyWorld{world: newWorld(t, s)}
			var spec crds.RDEAgentSpec
			must.Do(t, yaml.UnmarshalStrict([]byte("{owner: alice, ttl: 30m, workloadContainer: {image: i}, "+fields+"}"), &spec))
			w.putSpec("a", spec)
			w.uid, w.session, w.scaling = w.agents["a"].Agent.UID, w.connect("a", "1", "pod"), w.fleet.StartScaling()
			w.report(store.Activity{State: sleep.Due, IdleSince: w.now})
			if w.fleet.Rest(w.uid).Erases == sleeps {
				t.Error("a request to sleep would get another answer")
			}
			if decisions, _ := w.scaling.Next(w.now); (len(decisions) > 0) != sleeps {
				t.Errorf("the decisions are %+v", decisions)
			}
			if !sleeps {
				w.want("a", crds.ConditionSleepBlocked, "True/NoPersistentVolume", "spec.storage", "spec.ephemeral: true")
			}
		})
	}
}
