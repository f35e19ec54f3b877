package kube

import (
	"strings"
	"testing"

	"github.com/warren-rde/warren/crds"
)

func TestStopErasesFilesWithoutAPersistentVolume(t *testing.T) {
	mounted := func(volume, mount string) string {
		return "podTemplate: {spec: {volumes: [{name: v, " + volume + "}], containers: [{name: workload, volumeMounts: [{mountPath: /v, " + mount + "}]}]}}"
	}
	const claim = "persistentVolumeClaim: {claimName: c}"
	r := &Runtime{config: Config{PodDefaults: []byte(`{"spec": {"volumes": [{"name": "homes", "nfs": {"server": "nfs", "path": "/"}}]}}`)}}
	for fields, erases := range map[string]bool{
		"":                true,
		"ephemeral: true": false,
		"storage: [{name: home, size: 1Gi, mountPath: /home}]":               false,
		mounted(claim, "name: v"):                                            false,
		mounted(claim, "name: v, readOnly: true"):                            true,
		mounted(claim, "name: other"):                                        true,
		strings.Replace(mounted(claim, "name: v"), "workload", "sidecar", 1): true,
		"podTemplate: {spec: {containers: [{name: workload, volumeMounts: [{name: homes, mountPath: /home}]}]}}": false,
		"storage: [{name: db, size: 1Gi}]": true,
		"storage: [{name: db, size: 1Gi}], podTemplate: {spec: {containers: [{name: workload, volumeMounts: [{name: db, mountPath: /db}]}]}}": false,
		mounted("emptyDir: {}", "name: v"): true,
	} {
		spec := parse[crds.RDEAgentSpec](t, "{owner: alice, workloadContainer: {image: i}, "+fields+"}")
		equal(t, "ErasesFiles with "+fields, r.Traits(&crds.RDEAgent{Spec: *spec}).ErasesFiles, erases)
	}
}
