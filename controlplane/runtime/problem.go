package runtime

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/crds"
)

// The reasons of the conditions that a Runtime reports.
const (
	// With these the workload is ready.
	ReasonRunning         = "Running"
	ReasonVolumeUnchanged = "VolumeUnchanged"

	// With these it is pending.
	ReasonStarting      = "Starting"
	ReasonUnschedulable = "Unschedulable"
	ReasonVolumePending = "VolumePending"
	ReasonEvicted       = "Evicted"
	ReasonNodeNotReady  = "NodeNotReady"
	ReasonStopped       = "Stopped"
	ReasonNoEngine      = "EngineUnavailable"

	// With these it has failed.
	ReasonImagePullFailed = "ImagePullFailed"
	ReasonBuildFailed     = "BuildFailed"
	ReasonCrashLoop       = "CrashLoop"
	ReasonMissingSecret   = "MissingSecret"
	ReasonContainerError  = "ContainerError"
	ReasonNotOwned        = "NotOwned"
	ReasonRejected        = "Rejected"
	ReasonTokenTooShort   = "TokenTooShort"
	ReasonTokenRevoked    = "TokenRevoked"
)

// IsPending reports whether a workload that is not ready for this reason is only waiting, and has not failed.
func IsPending(reason string) bool {
	return slices.Contains([]string{ReasonStarting, ReasonUnschedulable, ReasonVolumePending, ReasonEvicted, ReasonNodeNotReady, ReasonStopped, ReasonNoEngine}, reason)
}

// WaitNotice returns what a client that waits for a workload is told of a reason. The client does
// not get the condition's message, which may name things that only the owner should see.
func WaitNotice(reason string) workloads.WaitNotice { return waitNotices[reason] }

var waitNotices = map[string]workloads.WaitNotice{
	ReasonUnschedulable:   {Progress: "no machine has room for it yet"},
	ReasonVolumePending:   {Progress: "its volume is not ready yet"},
	ReasonImagePullFailed: {Failure: "its image cannot be pulled"},
	ReasonNoEngine:        {Progress: "the container engine does not answer"},
	ReasonBuildFailed:     {Failure: "its image cannot be built"},
	ReasonCrashLoop:       {Failure: "its container keeps exiting"},
	ReasonMissingSecret:   {Failure: "a Secret that it needs is missing"},
	ReasonContainerError:  {Failure: "its container cannot be started"},
	ReasonNotOwned:        {Failure: "another object is in the way of its pod"},
	ReasonRejected:        {Failure: "its pod or container was refused"},
	ReasonTokenTooShort:   {Failure: "its agent's token is not accepted"},
	ReasonTokenRevoked:    {Failure: "its agent's token is not accepted"},
}

// A Problem is an error that the RDEAgent's author reads in a condition. Other errors are only
// logged and retried.
type Problem struct{ Reason, Message string }

func (p *Problem) Error() string { return p.Message }

// Problemf returns a Problem whose message ends with a full stop.
func Problemf(reason, format string, args ...any) *Problem {
	return &Problem{reason, strings.TrimSuffix(fmt.Sprintf(format, args...), ".") + "."}
}

// ProblemIn returns the first Problem in err, or nil.
func ProblemIn(err error) *Problem {
	p, _ := errors.AsType[*Problem](err)
	return p
}

// Creating is the Problem of a workload for which nothing has been made yet.
func Creating(unit string) *Problem { return Problemf(ReasonStarting, "The %s is being created", unit) }

// Condition returns the Problem as a false condition. It returns nil for a nil Problem.
func (p *Problem) Condition(conditionType string, agent *crds.RDEAgent) *metav1.Condition {
	if p == nil {
		return nil
	}
	return &metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: p.Reason, Message: p.Message, ObservedGeneration: agent.Generation}
}
