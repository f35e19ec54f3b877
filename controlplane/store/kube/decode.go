package kube

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/warren-rde/warren/crds"
)

// Kind is that of an RDEAgent.
var Kind = schema.FromAPIVersionAndKind(crds.APIVersion, crds.Kind)

// Decode returns an RDEAgent with its defaults. With an error, which says what
// is wrong with the spec, the metadata and the status are still there.
//
// RDEAgents are listed and watched unstructured, because one object that does
// not fit the Go type would fail a typed list for all of them.
func Decode(object *unstructured.Unstructured) (*crds.RDEAgent, error) {
	agent := &crds.RDEAgent{ObjectMeta: metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		ResourceVersion: object.GetResourceVersion(), Generation: object.GetGeneration(),
		CreationTimestamp: object.GetCreationTimestamp(), DeletionTimestamp: object.GetDeletionTimestamp(),
		Labels: object.GetLabels(), Annotations: object.GetAnnotations(),
	}}
	delete(agent.Annotations, corev1.LastAppliedConfigAnnotation) // It is kubectl's copy of the whole object.
	if err := convert(object.Object["status"], &agent.Status); err != nil {
		agent.Status = crds.RDEAgentStatus{} // The leader writes a new one.
	}
	err := convert(object.Object["spec"], &agent.Spec)
	agent.Default()
	if err != nil {
		return agent, fmt.Errorf("spec: %w", err)
	}
	if errs := agent.Validate(); len(errs) > 0 {
		return agent, errs[0]
	}
	return agent, nil
}

// convert goes by way of JSON, whose errors name the field.
func convert(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}
