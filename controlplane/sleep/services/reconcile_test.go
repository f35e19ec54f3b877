package services

import (
	"context"
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A readOnlyClient has one Deployment with a number of replicas. Any write panics.
type readOnlyClient struct {
	client.Client
	replicas int32
}

func (c readOnlyClient) Get(_ context.Context, _ client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	object.(*appsv1.Deployment).Spec.Replicas = &c.replicas
	return nil
}

func TestDeposedLeaderWritesNoConditionOrEvent(t *testing.T) {
	for do, replicas := range map[action]int32{scaleDown: 1, scaleUp: 0} {
		api, events := readOnlyClient{replicas: replicas}, record.NewFakeRecorder(2)
		deposed := &term{Scaler: &Scaler{api: api}, writer: newWriter(api, func(context.Context) error { return errNotLeading }), events: events}
		r := &reconciliation{term: deposed, workloadState: new(workloadState), services: make([]corev1.Service, 1)}
		if err := r.act(t.Context(), do); !errors.Is(err, errNotLeading) {
			t.Errorf("scaling from %d: %v", replicas, err)
		}
		if err := r.setBlocked(t.Context(), r.services, problemf("NodeSilent", "No node has a daemon.")); !errors.Is(err, errNotLeading) {
			t.Errorf("setting the condition: %v", err)
		}
		if len(events.Events) > 0 {
			t.Errorf("it recorded the Event %q", <-events.Events)
		}
	}
}
