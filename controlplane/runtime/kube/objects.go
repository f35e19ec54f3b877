package kube

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

// A cluster is the API server as the leader uses it.
type cluster struct {
	*Config
	// cached has the RDEAgents, the objects with the installation's label, and
	// the metadata of Secrets.
	cached client.Reader
	api    client.Client
}

// find reads an object by its name, and leaves it as it is if there is none. The
// cache cannot say that, as it lacks objects that are new or without our label.
func (c *cluster) find(ctx context.Context, object client.Object) error {
	key := client.ObjectKeyFromObject(object)
	err := c.cached.Get(ctx, key, object)
	if apierrors.IsNotFound(err) {
		err = c.api.Get(ctx, key, object)
	}
	return client.IgnoreNotFound(err)
}

func exists(object client.Object) bool { return object.GetResourceVersion() != "" }

// save creates or updates an object, unless it is as it was read.
func (c *cluster) save(ctx context.Context, read, object client.Object) error {
	switch {
	case !exists(read):
		return c.write(ctx, "create", object, func() error { return c.api.Create(ctx, object) })
	case !equality.Semantic.DeepEqual(read, object):
		return c.write(ctx, "update", object, func() error { return c.api.Update(ctx, object) })
	}
	return nil
}

func (c *cluster) delete(ctx context.Context, object client.Object) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	asRead := client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
	return c.write(ctx, "delete", object, func() error { return client.IgnoreNotFound(c.api.Delete(ctx, object, asRead)) })
}

// write makes a request if this replica still leads. A refusal is a problem.
func (c *cluster) write(ctx context.Context, verb string, object client.Object, request func() error) error {
	if err := c.Leads(ctx); err != nil {
		return err
	}
	what := describe(object)
	switch err := request(); {
	case refused(err):
		return problemf(reasonRejected, "Kubernetes refused to %s the %s: %v", verb, what, err)
	case err != nil:
		return fmt.Errorf("trying to %s the %s: %w", verb, what, err)
	}
	c.Logger.Debug("wrote to Kubernetes", "verb", verb, "namespace", object.GetNamespace(), "object", what)
	return nil
}

// describe returns an object's kind and name.
func describe(object client.Object) string {
	kind := reflect.TypeOf(object).Elem().Name()
	if partial, ok := object.(*metav1.PartialObjectMetadata); ok {
		kind = partial.Kind
	}
	return kind + " " + object.GetName()
}

// childMeta names an object that belongs to an RDEAgent and goes with it.
func childMeta(agent *crds.RDEAgent) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: agent.Namespace, Name: objectName(agent)}
}

// madeFor tells whether the operator made an object for this RDEAgent or for an
// earlier one of its name.
func (c *cluster) madeFor(agent *crds.RDEAgent, object client.Object) bool {
	owner, labels := metav1.GetControllerOf(object), object.GetLabels()
	if owner != nil && owner.UID == agent.UID {
		return true
	}
	return labels[kubestore.InstallationLabel] == c.Installation.ID() && labels[agentLabel] == agent.Name && (owner == nil || owner.Kind == crds.Kind)
}

// vet returns nil if an object that was read is absent or the RDEAgent's own. What
// an earlier RDEAgent left is deleted, not adopted: it may have had another owner.
func (c *cluster) vet(ctx context.Context, agent *crds.RDEAgent, object client.Object) error {
	switch {
	case !exists(object):
		return nil
	case !c.madeFor(agent, object):
		return problemf(reasonNotOwned, "The %s is in the way and is not Warren's; delete it, or give the RDEAgent another name", describe(object))
	case metav1.IsControlledBy(object, agent) && object.GetDeletionTimestamp() == nil:
		return nil
	}
	if err := c.delete(ctx, object); err != nil {
		return err
	}
	return problemf(reasonStarting, "Waiting for the earlier %s to be deleted", describe(object))
}

// saveChild stores what change makes of an object that was read and vetted.
func (c *cluster) saveChild(ctx context.Context, agent *crds.RDEAgent, object client.Object, change func()) error {
	read := object.DeepCopyObject().(client.Object)
	object.SetLabels(with(object.GetLabels(), objectLabels(c.Installation, agent)))
	setOwned(object, agent, true)
	change()
	return c.save(ctx, read, object)
}

// ensureChild reads the object that is named, and stores what change makes of it.
func (c *cluster) ensureChild(ctx context.Context, agent *crds.RDEAgent, object client.Object, change func()) error {
	if err := c.find(ctx, object); err != nil {
		return err
	}
	if err := c.vet(ctx, agent, object); err != nil {
		return err
	}
	return c.saveChild(ctx, agent, object, change)
}

// removeChild deletes the RDEAgent's object of a kind. It makes no request if the
// cache has none.
func (c *cluster) removeChild(ctx context.Context, agent *crds.RDEAgent, kind client.Object) error {
	if err := c.cached.Get(ctx, client.ObjectKey{Namespace: agent.Namespace, Name: objectName(agent)}, kind); err != nil || !c.madeFor(agent, kind) {
		return client.IgnoreNotFound(err)
	}
	return c.delete(ctx, kind)
}

// setOwned decides whether Kubernetes deletes an object together with the RDEAgent.
func setOwned(object client.Object, agent *crds.RDEAgent, owned bool) {
	owners := object.GetOwnerReferences()
	switch i := slices.IndexFunc(owners, func(owner metav1.OwnerReference) bool { return owner.UID == agent.UID }); {
	case owned && i < 0:
		object.SetOwnerReferences(append(owners, ownerReference(agent)))
	case !owned && i >= 0:
		object.SetOwnerReferences(slices.Delete(owners, i, i+1))
	}
}
