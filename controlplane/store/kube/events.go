package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/warren-rde/warren/crds"
)

// maxEventMessage is the most that the newer Events API takes.
const maxEventMessage = 1024

type event struct{ kind, reason, message string }

// normalReasons lists the reasons that a workload goes through when nothing is wrong.
var normalReasons = []string{"Starting", "Running", "Stopped", "Suspended", "Sleeping", "Waking"}

// events returns the Events for a change of status: each problem
// when it appears or changes, and Ready when it comes.
func events(before, after crds.RDEAgentStatus) (list []event) {
	for _, c := range after.Conditions {
		old := meta.FindStatusCondition(before.Conditions, c.Type)
		// This condition deserves an Event only from the moment that the workload is Ready.
		if c.Type == crds.ConditionServicesListening && before.Phase != after.Phase {
			old = nil
		}
		if old != nil && old.Status == c.Status && old.Reason == c.Reason && old.Message == c.Message {
			continue
		}
		kind := eventKind(c, after.Phase)
		e := event{kind, c.Reason, fmt.Sprintf("%.*s", maxEventMessage, c.Message)}
		if kind != "" && !slices.ContainsFunc(list, func(other event) bool { return other.reason == e.reason }) {
			list = append(list, e)
		}
	}
	return list
}

// eventKind returns "" for a condition that deserves no Event.
func eventKind(c metav1.Condition, phase crds.Phase) string {
	failing := c.Status == metav1.ConditionFalse
	switch c.Type {
	case crds.ConditionConflict, crds.ConditionDuplicateAgent, crds.ConditionSleepBlocked:
		return corev1.EventTypeWarning
	case crds.ConditionReady:
		if c.Reason == "NeverConnected" {
			return ""
		} else if !failing {
			return corev1.EventTypeNormal
		}
	case crds.ConditionIdleSleep:
		if c.Reason == "WouldSleep" {
			return corev1.EventTypeNormal
		}
	case crds.ConditionPodReady:
		failing = failing || c.Reason == "VolumeUnchanged"
	case crds.ConditionAgentConnected:
		return "" // The Ready condition reports this when it matters.
	case crds.ConditionServicesListening:
		// The agent is up before the workload's own container is.
		failing = failing && phase == crds.PhaseReady
	}
	switch {
	case !failing:
		return ""
	case slices.Contains(normalReasons, c.Reason):
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}

// newRecorder returns a recorder that sends in the background until ctx ends, and
// merges Events that repeat.
func (s *Store) newRecorder(ctx context.Context) record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: s.core.Events("")})
	return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "warren"})
}
