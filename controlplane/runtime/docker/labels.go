package docker

import (
	"maps"
	"slices"

	"github.com/moby/moby/client"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
)

// The labels on everything that the Runtime makes.
const (
	installationLabel = "frp.byai.io/installation"
	namespaceLabel    = "frp.byai.io/namespace"
	agentLabel        = "frp.byai.io/rdeagent"
)

// The further labels of containers and volumes.
const (
	roleLabel = "frp.byai.io/role"
	// ownerLabel names the spec.owner whose data a volume holds.
	ownerLabel = "frp.byai.io/owner"
	// uidLabel tells an RDEAgent's containers from those of an earlier one of its name.
	uidLabel = "frp.byai.io/rdeagent-uid"
	// nameLabel has the name of a container or a volume in the spec.
	nameLabel = "frp.byai.io/name"
	// orderLabel has a container's place in the order of starting.
	orderLabel = "frp.byai.io/order"
	// specLabel has the digest of the settings that cannot change while the container exists.
	specLabel = "frp.byai.io/spec"
	// rebuildLabel has the value of runtime.RebuildAnnotation when the container was made.
	rebuildLabel = "frp.byai.io/rebuild"
	// inspectLabel is "true" on a container that was made for setup.inspect.
	inspectLabel = "frp.byai.io/inspect"
	// programsLabel has the image from which the agent's container was made.
	programsLabel = "frp.byai.io/programs"
	// dataDirLabel, on the agent's container, has the data directory of the server that made it.
	dataDirLabel = "frp.byai.io/data-dir"
)

// The values of roleLabel.
const (
	roleAgent = "agent"
	// roleInit runs to its end before the next container starts, and roleInitSidecar only starts before it.
	roleInit        = "init"
	roleInitSidecar = "init-sidecar"
	roleSidecar     = "sidecar"
	roleWorkload    = "workload"
	// roleHelper is a container that exists for a moment.
	roleHelper = "helper"

	roleStorage = "storage"
	// roleScratch is a volume that never outlasts its RDEAgent.
	roleScratch = "scratch"
)

func (r *Runtime) ours() client.Filters {
	return withLabels(map[string]string{installationLabel: r.installation})
}

// labels returns those that all of a workload's objects have, and more as pairs of a key and a value.
func (r *Runtime) labels(name types.NamespacedName, more ...string) map[string]string {
	labels := map[string]string{installationLabel: r.installation, namespaceLabel: name.Namespace, agentLabel: name.Name}
	for pair := range slices.Chunk(more, 2) {
		labels[pair[0]] = pair[1]
	}
	return labels
}

func withLabels(labels map[string]string) client.Filters {
	filters := client.Filters{}
	for key, value := range labels {
		filters.Add("label", key+"="+value)
	}
	return filters
}

func hasLabels(have, want map[string]string) bool {
	missing := maps.Clone(want)
	maps.DeleteFunc(missing, func(key, value string) bool { return have[key] == value })
	return len(missing) == 0
}

func workloadName(labels map[string]string) types.NamespacedName {
	return types.NamespacedName{Namespace: labels[namespaceLabel], Name: labels[agentLabel]}
}

func nameOf(agent *crds.RDEAgent) types.NamespacedName {
	return types.NamespacedName{Namespace: agent.Namespace, Name: agent.Name}
}

// prefix is the name of a workload's network, and the start of its containers' names.
func (r *Runtime) prefix(name types.NamespacedName) string {
	return "warren-" + name.Name + "-" + runtime.Digest([]string{r.installation, name.Namespace, name.Name})[:10]
}

// storageName includes the owner, so that nobody inherits the files of another user's deleted workload.
func (r *Runtime) storageName(agent *crds.RDEAgent, storage string) string {
	return "warren-" + agent.Name + "-" + storage + "-" + runtime.Digest([]string{r.installation, agent.Namespace, agent.Name, agent.Spec.Owner, storage})[:10]
}

func (r *Runtime) scratchName(agent *crds.RDEAgent, volume string) string {
	return "warren-" + agent.Name + "-" + volume + "-" + runtime.Digest([]string{r.installation, string(agent.UID), volume})[:10]
}
