package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/crds"
)

// Check implements runtime.Runtime.
func (r *Runtime) Check(agent *crds.RDEAgent) field.ErrorList { return check(agent) }

func check(agent *crds.RDEAgent) (errs field.ErrorList) {
	spec := field.NewPath("spec")
	if agent.Spec.WorkloadContainer != nil && agent.Spec.SleepMode == crds.SleepFreeze {
		errs = append(errs, field.Forbidden(spec.Child("sleepMode"), "cannot be freeze, because Kubernetes cannot pause a pod"))
	}
	if agent.Spec.Build != nil {
		errs = append(errs, field.Forbidden(spec.Child("build"), "cannot be used on Kubernetes, where Warren builds nothing; build and push the image, and name it in workloadContainer"))
	}
	return errs
}

// Available implements runtime.Runtime.
func (r *Runtime) Available(context.Context) error { return nil }
