package kube

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

const (
	// agentLabel names the RDEAgent that an object was made for.
	agentLabel = "frp.byai.io/rdeagent"
	// uidLabel tells an RDEAgent's pods from those of an earlier one of its name.
	uidLabel = "frp.byai.io/rdeagent-uid"

	namePrefix = "rdeagent-"
)

// objectName returns the name of an RDEAgent's Deployment, ConfigMap, Secret and NetworkPolicy.
func objectName(agent *crds.RDEAgent) string { return namePrefix + agent.Name }

// claimName includes a hash, so that different owners, or names that differ only in where a hyphen
// falls, never share a claim.
func claimName(agent *crds.RDEAgent, storage string) string {
	return agent.Name + "-" + storage + "-" + runtime.Digest([]string{agent.Spec.Owner, agent.Name, storage})[:10]
}

func objectLabels(in kubestore.Installation, agent *crds.RDEAgent) map[string]string {
	return with(in.Labels(), map[string]string{agentLabel: agent.Name})
}

func podSelector(in kubestore.Installation, agent *crds.RDEAgent) map[string]string {
	return map[string]string{kubestore.InstallationLabel: in.ID(), agentLabel: agent.Name, uidLabel: string(agent.UID)}
}

func ownerReference(agent *crds.RDEAgent) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: crds.APIVersion, Kind: crds.Kind, Name: agent.Name, UID: agent.UID, Controller: new(true)}
}

// with returns a new map with the entries of both maps. For a key that both have, over wins.
func with(under, over map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, under)
	maps.Copy(merged, over)
	return merged
}
