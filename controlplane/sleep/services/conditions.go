package services

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/crds"
)

// The reasons that the code treats specially. Only a dry run is not a fault.
const (
	reasonDryRun        = "WouldSleep"
	reasonDeletesClaims = "WouldDeleteVolumes"
	reasonOverruled     = "ReplicasOverruled"
	reasonSeveralNodes  = "SeveralNodes"
)

// emitEvent records an Event on each of a workload's Services.
func (t *term) emitEvent(services []corev1.Service, kind, reason, format string, args ...any) {
	for i := range services {
		t.events.Eventf(&services[i], kind, reason, format, args...)
	}
}

// setBlocked sets the Services' SleepBlocked condition, or removes it if p is nil. Only a change
// causes an Event, so a new leader does not repeat old problems.
func (t *term) setBlocked(ctx context.Context, services []corev1.Service, p *problem) error {
	for i := range services {
		service := &services[i]
		old := meta.FindStatusCondition(service.Status.Conditions, crds.ConditionSleepBlocked)
		var condition any = map[string]string{"type": crds.ConditionSleepBlocked, "$patch": "delete"}
		switch {
		case p == nil && old == nil, p != nil && old != nil && *p == problem{old.Reason, old.Message}:
			continue
		case p != nil:
			condition = metav1.Condition{Type: crds.ConditionSleepBlocked, Status: metav1.ConditionTrue, Reason: p.reason, Message: p.message, LastTransitionTime: metav1.Now()}
		}
		// If the cache is behind, the version makes the patch fail, so that no Event is recorded
		// twice.
		patch, err := json.Marshal(map[string]any{
			"metadata": map[string]string{"resourceVersion": service.ResourceVersion}, "status": map[string]any{"conditions": []any{condition}},
		})
		if err != nil {
			return err
		}
		if err := t.writer.Leads(ctx); err != nil {
			return err
		}
		target := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name}}
		if err := t.api.Status().Patch(ctx, target, client.RawPatch(types.StrategicMergePatchType, patch)); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("writing the status of the Service %s: %w", service.Name, err)
		}
		if p == nil {
			continue
		}
		kind := corev1.EventTypeWarning
		if p.reason == reasonDryRun {
			kind = corev1.EventTypeNormal
		}
		t.events.Event(service, kind, p.reason, p.message)
		t.logger.Info("a Service does not sleep", "service", service.Namespace+"/"+service.Name, "reason", p.reason, "message", p.message)
	}
	return nil
}

// reconcileUnreferenced handles a Service that references no valid workload.
func (t *term) reconcileUnreferenced(ctx context.Context, r ref) error {
	service, err := t.kube.service(ctx, r.key())
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	_, bad := referenceOf(service)
	if bad == nil {
		return nil
	}
	if !annotated(service) {
		bad = nil
	}
	return t.setBlocked(ctx, []corev1.Service{*service}, bad)
}
