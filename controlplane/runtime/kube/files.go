package kube

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
)

// The keys of an RDEAgent's ConfigMap.
const (
	servicesKey = "services.json"
	keysKey     = "authorized_keys"
	caKey       = "ca.pem"
)

// filesAnnotation is on a pod, and changes with the files that it mounts.
const filesAnnotation = "frp.byai.io/files"

// files returns the data of an RDEAgent's ConfigMap, which is all that can change without a restart.
// Pods made by earlier versions mount it too, so no key may ever be removed.
func (c *Config) files(agent *crds.RDEAgent) map[string]string {
	var services []crds.Service
	for _, service := range agent.Spec.EffectiveServices() {
		services = append(services, crds.Service{Name: service.Name, Port: service.Port, Protocol: service.Protocol})
	}
	var keys strings.Builder
	for _, key := range agent.Spec.SSHPublicKeys {
		keys.WriteString(strings.TrimSpace(key) + "\n")
	}
	return map[string]string{
		servicesKey: string(runtime.Encode(map[string]any{"services": services})),
		keysKey:     keys.String(),
		caKey:       string(c.ca),
	}
}

func (o *operator) syncFiles(ctx context.Context, agent *crds.RDEAgent) error {
	config := &corev1.ConfigMap{ObjectMeta: childMeta(agent)}
	return o.ensureChild(ctx, agent, config, func() { config.Data = with(config.Data, o.files(agent)) })
}

// refreshFiles makes the kubelet update a running pod's files. The kubelet does that at any change to
// the pod, and otherwise only every minute or two. That is too long to wait for a new key, or to keep
// accepting an old one.
func (o *operator) refreshFiles(ctx context.Context, agent *crds.RDEAgent, pod *corev1.Pod, tokenVersion string) error {
	version := runtime.Digest([]string{o.files(agent)[keysKey], tokenVersion})
	if pod.Status.Phase != corev1.PodRunning || pod.Annotations[filesAnnotation] == version {
		return nil
	}
	marked := pod.DeepCopy()
	marked.Annotations = with(marked.Annotations, map[string]string{filesAnnotation: version})
	return o.write(ctx, "annotate", marked, func() error {
		return o.api.Patch(ctx, marked, client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{}))
	})
}
