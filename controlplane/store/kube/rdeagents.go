package kube

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
)

// withETag returns an RDEAgent as Warren's API shows it, valid or not. Its
// ResourceVersion is an ETag: unlike Kubernetes's, a new status does not change it.
func withETag(object *unstructured.Unstructured) *crds.RDEAgent {
	agent, _ := Decode(object)
	state, _ := json.Marshal([]any{agent.UID, agent.Generation, agent.Labels, agent.Annotations})
	sum := sha256.Sum256(state)
	agent.ResourceVersion = hex.EncodeToString(sum[:12])
	if agent.Status.Phase == "" {
		agent.Status.Phase = crds.PhasePending
	}
	return agent
}

func (s *Store) get(ctx context.Context, namespace, name string) (*unstructured.Unstructured, error) {
	if !s.installation.Watches(namespace) {
		return nil, store.ErrNotFound
	}
	object, err := s.agents.Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, store.ErrNotFound
	}
	return object, Translate(err)
}

// GetRDEAgent implements store.Store.
func (s *Store) GetRDEAgent(ctx context.Context, namespace, name string) (*crds.RDEAgent, error) {
	object, err := s.get(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	return withETag(object), nil
}

// ListRDEAgents implements store.Store. It reads the mirror, as the API server
// cannot start a list at a name, so another replica's last write may be missing.
func (s *Store) ListRDEAgents(_ context.Context, namespace, after string, limit int) (agents []*crds.RDEAgent, next string, err error) {
	objects := s.mirror.list(namespace, after)
	if len(objects) > limit {
		objects = objects[:limit]
		next = keyOf(objects[limit-1])
	}
	for _, object := range objects {
		agents = append(agents, withETag(object))
	}
	return agents, next, nil
}

// PutRDEAgent implements store.Store.
func (s *Store) PutRDEAgent(ctx context.Context, agent, old *crds.RDEAgent) (stored *crds.RDEAgent, revision int64, err error) {
	object, err := s.put(ctx, agent, old, nil)
	if err != nil {
		return nil, 0, err
	}
	s.mirror.awaitBriefly(ctx, func() bool { return s.mirror.has(object) })
	return withETag(object), revisionOf(object), nil
}

// CheckRDEAgent implements store.Store.
func (s *Store) CheckRDEAgent(ctx context.Context, agent, old *crds.RDEAgent) error {
	_, err := s.put(ctx, agent, old, []string{metav1.DryRunAll})
	return err
}

func (s *Store) put(ctx context.Context, agent, old *crds.RDEAgent, dryRun []string) (*unstructured.Unstructured, error) {
	if !s.installation.Watches(agent.Namespace) {
		return nil, &store.Refusal{Message: fmt.Sprintf("this installation does not serve namespace %q, only %s",
			agent.Namespace, strings.Join(s.installation.Scopes(), ", "))}
	}
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&agent.Spec)
	if err != nil {
		return nil, err
	}
	fill := func(object *unstructured.Unstructured) *unstructured.Unstructured {
		annotations := map[string]string{}
		maps.Copy(annotations, agent.Annotations)
		if applied, ok := object.GetAnnotations()[corev1.LastAppliedConfigAnnotation]; ok {
			annotations[corev1.LastAppliedConfigAnnotation] = applied
		}
		object.SetAnnotations(annotations)
		object.SetLabels(agent.Labels)
		object.Object["spec"] = spec
		return object
	}

	// Otherwise a CRD that is older than this program would silently drop fields.
	const strict = metav1.FieldValidationStrict
	client := s.agents.Namespace(agent.Namespace)
	if old == nil {
		object := new(unstructured.Unstructured)
		object.SetGroupVersionKind(Kind)
		object.SetName(agent.Name)
		object, err = client.Create(ctx, fill(object), metav1.CreateOptions{DryRun: dryRun, FieldValidation: strict})
		return object, Translate(err)
	}
	var object *unstructured.Unstructured
	err = s.whileUnchanged(ctx, old, func(current *unstructured.Unstructured) (err error) {
		object, err = client.Update(ctx, fill(current), metav1.UpdateOptions{DryRun: dryRun, FieldValidation: strict})
		return err
	})
	return object, err
}

// DeleteRDEAgent implements store.Store. Its tokens stop working at once,
// and PruneTokens deletes their record.
func (s *Store) DeleteRDEAgent(ctx context.Context, old *crds.RDEAgent) (revision int64, err error) {
	err = s.whileUnchanged(ctx, old, func(current *unstructured.Unstructured) error {
		return s.agents.Namespace(old.Namespace).Delete(ctx, old.Name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{ResourceVersion: new(current.GetResourceVersion())},
		})
	})
	if err == nil {
		s.mirror.awaitBriefly(ctx, func() bool { return s.mirror.isGone(old) })
	}
	return 0, err
}

// whileUnchanged calls write with the stored object, again if only a new status
// came between. It returns store.ErrConflict if the object is no longer old.
func (s *Store) whileUnchanged(ctx context.Context, old *crds.RDEAgent, write func(*unstructured.Unstructured) error) error {
	for {
		current, err := s.get(ctx, old.Namespace, old.Name)
		switch {
		case errors.Is(err, store.ErrNotFound), err == nil && withETag(current).ResourceVersion != old.ResourceVersion:
			return store.ErrConflict
		case err != nil:
			return err
		}
		if err := write(current); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return Translate(err)
		}
	}
}
