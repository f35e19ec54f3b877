package kube

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

// find reads an object by its name, and leaves the argument unchanged if there is none. A miss in the
// cache is checked with the API server, because the cache lacks objects that are new or have lost the
// installation's label.
func (o *operator) find(ctx context.Context, object client.Object) error {
	key := client.ObjectKeyFromObject(object)
	err := o.cached.Get(ctx, key, object)
	if apierrors.IsNotFound(err) {
		err = o.api.Get(ctx, key, object)
	}
	return client.IgnoreNotFound(err)
}

func exists(object client.Object) bool { return object.GetResourceVersion() != "" }

// save creates or updates an object, unless it is unchanged since it was read.
func (o *operator) save(ctx context.Context, read, object client.Object) error {
	switch {
	case !exists(read):
		return o.write(ctx, "create", object, func() error { return o.api.Create(ctx, object) })
	case !equality.Semantic.DeepEqual(read, object):
		return o.write(ctx, "update", object, func() error { return o.api.Update(ctx, object) })
	}
	return nil
}

func (o *operator) delete(ctx context.Context, object client.Object) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	asRead := client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
	return o.write(ctx, "delete", object, func() error { return client.IgnoreNotFound(o.api.Delete(ctx, object, asRead)) })
}

// write makes a request if this replica still leads.
func (o *operator) write(ctx context.Context, verb string, object client.Object, request func() error) error {
	if err := o.Leads(ctx); err != nil {
		return err
	}
	return o.writeResult(verb, object, request())
}

// writeResult logs a write that succeeded, and turns a refusal into a Problem.
func (o *operator) writeResult(verb string, object client.Object, err error) error {
	what := describe(object)
	switch {
	case refused(err):
		return runtime.Problemf(runtime.ReasonRejected, "Kubernetes refused to %s the %s: %v", verb, what, err)
	case err != nil:
		return fmt.Errorf("trying to %s the %s: %w", verb, what, err)
	}
	o.Logger.Debug("wrote to Kubernetes", "verb", verb, "namespace", object.GetNamespace(), "object", what)
	return nil
}

// refused reports whether the API server has rejected a write. An internal error counts, because that
// is how it reports a failing webhook or a full range of ports.
func refused(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsRequestEntityTooLargeError(err) || apierrors.IsInternalError(err)
}

// markStale adds runtime.ErrStale to the error of a write that failed only because its read was out of date.
func markStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		return errors.Join(err, runtime.ErrStale)
	}
	return err
}

// describe returns an object's kind and name.
func describe(object client.Object) string {
	kind := reflect.TypeOf(object).Elem().Name()
	if partial, ok := object.(*metav1.PartialObjectMetadata); ok {
		kind = partial.Kind
	}
	return kind + " " + object.GetName()
}

// childMeta names an object that belongs to an RDEAgent and is deleted with it.
func childMeta(agent *crds.RDEAgent) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: agent.Namespace, Name: objectName(agent)}
}

// madeFor reports whether the operator made an object for this RDEAgent or for an
// earlier one of its name.
func (o *operator) madeFor(agent *crds.RDEAgent, object client.Object) bool {
	owner, labels := metav1.GetControllerOf(object), object.GetLabels()
	if owner != nil && owner.UID == agent.UID {
		return true
	}
	return labels[kubestore.InstallationLabel] == o.Installation.ID() && labels[agentLabel] == agent.Name && (owner == nil || owner.Kind == crds.Kind)
}

// checkOwnership returns nil if an object that was read is absent or is the RDEAgent's own. It deletes
// an object that an earlier RDEAgent of the same name has left, instead of adopting it, because that
// RDEAgent may have had another owner.
func (o *operator) checkOwnership(ctx context.Context, agent *crds.RDEAgent, object client.Object) error {
	switch {
	case !exists(object):
		return nil
	case !o.madeFor(agent, object):
		return runtime.Problemf(runtime.ReasonNotOwned, "The %s is in the way and is not Warren's; delete it, or give the RDEAgent another name", describe(object))
	case metav1.IsControlledBy(object, agent) && object.GetDeletionTimestamp() == nil:
		return nil
	}
	if err := o.delete(ctx, object); err != nil {
		return err
	}
	return runtime.Problemf(runtime.ReasonStarting, "Waiting for the earlier %s to be deleted", describe(object))
}

// saveChild applies change to an object that has passed checkOwnership, and saves it.
func (o *operator) saveChild(ctx context.Context, agent *crds.RDEAgent, object client.Object, change func()) error {
	read := object.DeepCopyObject().(client.Object)
	object.SetLabels(with(object.GetLabels(), objectLabels(o.Installation, agent)))
	setOwned(object, agent, true)
	change()
	return o.save(ctx, read, object)
}

// ensureChild reads an object by its name, applies change, and saves it.
func (o *operator) ensureChild(ctx context.Context, agent *crds.RDEAgent, object client.Object, change func()) error {
	if err := o.find(ctx, object); err != nil {
		return err
	}
	if err := o.checkOwnership(ctx, agent, object); err != nil {
		return err
	}
	return o.saveChild(ctx, agent, object, change)
}

// removeChild deletes the RDEAgent's object of a kind. It makes no request if the
// cache has none.
func (o *operator) removeChild(ctx context.Context, agent *crds.RDEAgent, kind client.Object) error {
	if err := o.cached.Get(ctx, client.ObjectKey{Namespace: agent.Namespace, Name: objectName(agent)}, kind); err != nil || !o.madeFor(agent, kind) {
		return client.IgnoreNotFound(err)
	}
	return o.delete(ctx, kind)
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
