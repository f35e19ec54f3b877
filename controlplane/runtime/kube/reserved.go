package kube

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
)

// This file keeps an RDEAgent in the installation's own namespace from using what is Warren's.

// The labels by which the chart's Services and NetworkPolicies select Warren's pods.
const (
	instanceLabel  = "app.kubernetes.io/instance"
	componentLabel = "app.kubernetes.io/component"
)

func (c *Config) componentLabels(component string) map[string]string {
	return map[string]string{instanceLabel: c.Installation.Name, componentLabel: component}
}

// reservedUse returns a Problem if an RDEAgent uses one of Warren's own Secrets, accounts, claims or
// labels, or could reach them through the host.
func (c *Config) reservedUse(agent *crds.RDEAgent) *runtime.Problem {
	in := c.Installation
	if agent.Namespace != in.Namespace {
		return nil
	}
	refuse := func(what, name string) *runtime.Problem {
		return runtime.Problemf(runtime.ReasonRejected, "The %s %s is Warren's own, and no RDEAgent may use it", what, name)
	}
	if c.isReservedSecret(agent.Spec.AuthSecret) {
		return refuse("Secret", agent.Spec.AuthSecret)
	}
	if agent.Spec.WorkloadContainer == nil {
		return nil
	}
	pod, err := c.podTemplate(agent, "")
	if err != nil {
		return nil // No pod is made of it.
	}
	for _, name := range secretsIn(pod.Spec) {
		if c.isReservedSecret(name) {
			return refuse("Secret", name)
		}
	}
	for _, account := range []string{pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount} {
		if account == in.Name+"-controlplane" || account == in.Name+"-cleanup" {
			return refuse("service account", account)
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil && strings.HasPrefix(claim.ClaimName, "data-"+in.Name+"-etcd-") {
			return refuse("claim", claim.ClaimName)
		}
	}
	if pod.Labels[instanceLabel] == in.Name && slices.Contains([]string{"controlplane", "gateway", "etcd"}, pod.Labels[componentLabel]) {
		return refuse("label", instanceLabel+"="+in.Name)
	}
	if reachesHost(&pod.Spec) {
		return runtime.Problemf(runtime.ReasonRejected, "A pod in Warren's own namespace may have no hostPath, host namespace or privileged container, with which it could read Warren's Secrets")
	}
	return nil
}

// reachesHost reports whether a pod has access to its node. Warren's namespace must admit such pods
// for the node daemons' sake, so Kubernetes does not refuse them there.
func reachesHost(pod *corev1.PodSpec) bool {
	privileged := func(c corev1.Container) bool {
		return c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false)
	}
	return pod.HostPID || pod.HostIPC || pod.HostNetwork || slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), privileged) ||
		slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil })
}

func (c *Config) isReservedSecret(name string) bool {
	// Helm's record of the release has the chart's values.
	return c.Installation.OwnsSecret(name) || slices.Contains(c.ReservedSecrets, name) || strings.HasPrefix(name, "sh.helm.release.v1."+c.Installation.Name+".")
}

// secretsIn returns the Secrets that a pod names. It goes by the names of fields, so that it covers
// every kind of volume. It leaves out the credentials for pulling images, which the pod never sees.
func secretsIn(pod corev1.PodSpec) (names []string) {
	pod.ImagePullSecrets = nil
	var walk func(value any, ofSecret bool)
	walk = func(value any, ofSecret bool) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				walk(item, false)
			}
		case map[string]any:
			for _, field := range slices.Sorted(maps.Keys(value)) {
				if name, ok := value[field].(string); ok && (field == "secretName" || field == "name" && ofSecret) {
					names = append(names, name)
				}
				walk(value[field], strings.Contains(strings.ToLower(field), "secret"))
			}
		}
	}
	var tree any
	_ = json.Unmarshal(runtime.Encode(pod), &tree) // It has just been encoded.
	walk(tree, false)
	return names
}

// refuseReserved ends the pod of an RDEAgent that may not have it, and keeps its volumes.
func (o *operator) refuseReserved(ctx context.Context, agent *crds.RDEAgent, p *runtime.Problem) error {
	kind := crds.ConditionPodReady
	if agent.Spec.WorkloadContainer == nil {
		kind = crds.ConditionTokenAccepted
	}
	o.Report(agent.UID, kind, p.Condition(kind, agent))
	// Joined with the Problem, a failure would be neither logged nor retried at once.
	if err := errors.Join(o.AdmitToken(ctx, agent, ""), o.removeChild(ctx, agent, &appsv1.Deployment{})); err != nil {
		return err
	}
	return p
}
