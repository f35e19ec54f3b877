package kube

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
)

// agentChanges says what it means that an RDEAgent was old and is now object.
// Either may be nil. One that only waits for a finalizer counts as gone.
func agentChanges(key string, old, object *unstructured.Unstructured) (changes []store.Change) {
	if object != nil && object.GetDeletionTimestamp() != nil {
		object = nil
	}
	if old != nil && (object == nil || object.GetUID() != old.GetUID()) {
		changes, old = append(changes, store.RDEAgentChange{Key: key}, store.StatusChange{UID: old.GetUID()}), nil
	}
	if object == nil {
		return changes
	}

	agent, invalid := Decode(object)
	status := agent.Status
	agent.Status = crds.RDEAgentStatus{}
	change := store.RDEAgentChange{Key: key, Agent: agent, Invalid: invalid, Created: age(agent, status), Modified: revisionOf(object)}
	var before crds.RDEAgentStatus
	if old != nil {
		_ = convert(old.Object["status"], &before) // A damaged status at worst repeats the change.
	}
	if old == nil || old.GetGeneration() != agent.Generation || age(agent, before) != change.Created {
		changes = append(changes, change)
	}
	return append(changes, store.StatusChange{UID: agent.UID, Status: status, Revision: revisionOf(object)})
}

// age orders RDEAgents by creation. Timestamps have only whole seconds, so within
// one second the stored status decides: whoever has won an identity keeps it.
func age(agent *crds.RDEAgent, status crds.RDEAgentStatus) int64 {
	rank := int64(0)
	if len(status.Conditions) == 0 {
		rank = 1
	} else if meta.IsStatusConditionTrue(status.Conditions, crds.ConditionConflict) {
		rank = 2
	}
	return 3*agent.CreationTimestamp.Unix() + rank
}

// secretChanges says what it means that a Secret was old and is now secret.
// Either may be nil.
func (in Installation) secretChanges(name string, old, secret *corev1.Secret) ([]store.Change, error) {
	if secret == nil {
		secret = new(corev1.Secret)
		secret.Name = name
	}
	if uid, isRecord := in.tokensOf(secret); isRecord {
		record, err := decode[tokenRecord](secret, tokensKey)
		return []store.Change{store.AgentTokensChange{UID: uid, Tokens: record.Valid}}, err
	}
	if name != in.secretName(revocationsSecret) {
		return nil, nil
	}

	var before revocations
	if old != nil {
		before, _ = decode[revocations](old, revocationsKey) // A damaged one is not kept.
	}
	after, err := decode[revocations](secret, revocationsKey)
	var changes []store.Change
	for _, id := range differing(before.Tokens, after.Tokens) {
		_, revoked := after.Tokens[id]
		changes = append(changes, store.RevocationChange{ID: id, Revoked: revoked})
	}
	for _, user := range differing(before.Generations, after.Generations) {
		changes = append(changes, store.GenerationChange{User: user, Generation: after.Generations[user]})
	}
	return changes, err
}

// differing returns the keys that are in only one map, or have different values.
func differing[V comparable](a, b map[string]V) (keys []string) {
	for key, value := range a {
		if other, ok := b[key]; !ok || other != value {
			keys = append(keys, key)
		}
	}
	for key := range b {
		if _, ok := a[key]; !ok {
			keys = append(keys, key)
		}
	}
	return keys
}
