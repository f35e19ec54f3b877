package kube

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/crds"
)

// The reasons of the operator's conditions.
const (
	reasonRunning         = "Running"
	reasonVolumeUnchanged = "VolumeUnchanged"
	reasonExtraReplicas   = "ExtraReplicas"

	reasonStarting      = "Starting"
	reasonUnschedulable = "Unschedulable"
	reasonVolumePending = "VolumePending"
	reasonEvicted       = "Evicted"
	reasonNodeNotReady  = "NodeNotReady"
	reasonStopped       = "Stopped"

	reasonImagePullFailed = "ImagePullFailed"
	reasonCrashLoop       = "CrashLoop"
	reasonMissingSecret   = "MissingSecret"
	reasonContainerError  = "ContainerError"
	reasonNotOwned        = "NotOwned"
	reasonRejected        = "Rejected"

	reasonTokenTooShort = "TokenTooShort"
	reasonTokenRevoked  = "TokenRevoked"

	reasonOtherNodePort = "OtherNodePort"
)

// A problem is an error for the RDEAgent's author to read in a condition. Other
// errors are only logged and retried.
type problem struct{ reason, message string }

func (p *problem) Error() string { return p.message }

func problemf(reason, format string, args ...any) *problem {
	return &problem{reason, strings.TrimSuffix(fmt.Sprintf(format, args...), ".") + "."}
}

// problemIn returns the first problem in err, or nil.
func problemIn(err error) *problem {
	p, _ := errors.AsType[*problem](err)
	return p
}

// condition returns the problem as a false condition, or nil for none.
func (p *problem) condition(kind string, agent *crds.RDEAgent) *metav1.Condition {
	if p == nil {
		return nil
	}
	return &metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: p.reason, Message: p.message, ObservedGeneration: agent.Generation}
}

// refused tells whether the API server has judged a write and said no. An
// internal error is how it reports a failing webhook or a full range of ports.
func refused(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsRequestEntityTooLargeError(err) || apierrors.IsInternalError(err)
}

// stale tells whether a write failed only because its read was out of date.
func stale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}
