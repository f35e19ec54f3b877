package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/backoff"
)

const (
	// stopTimeout bounds each of Cleanup's two waits, within Helm's five minutes.
	stopTimeout = 2 * time.Minute
	// deadNodeDelay is how long after its grace period a pod is assumed to be on a dead node.
	deadNodeDelay = 15 * time.Second
)

// Cleanup deletes what an installation's control planes have made, and marks the RDEAgents Offline. It
// keeps the claims, and unless purge is set the Secrets with keys and tokens. It first waits for the
// control planes to stop, as they would make everything again.
func Cleanup(ctx context.Context, config *rest.Config, in kubestore.Installation, purge bool, logger *slog.Logger) error {
	api, err := client.New(withoutRateLimit(config), client.Options{})
	if err != nil {
		return fmt.Errorf("connecting to Kubernetes: %w", err)
	}
	c := cleaner{api, client.MatchingLabels{kubestore.InstallationLabel: in.ID()}, logger}
	controlPlanes := client.MatchingLabels{instanceLabel: in.Name, componentLabel: "controlplane"}
	if err := c.awaitNoPods(ctx, []string{in.Namespace}, controlPlanes); err != nil {
		return fmt.Errorf("nothing was deleted, as the control plane must be gone first: %w", err)
	}

	core, own := corev1.SchemeGroupVersion, []string{in.Namespace}
	if err := c.deleteAll(ctx, in.Scopes(), appsv1.SchemeGroupVersion.WithKind("Deployment")); err != nil {
		return err
	}
	// Pods keep their NetworkPolicies and files while they stop.
	if err := c.awaitNoPods(ctx, in.Scopes(), c.ours); err != nil {
		logger.Warn("not waiting any longer for workspaces to stop", "error", err)
	}
	if purge {
		err = c.deleteAll(ctx, append(in.Scopes(), in.Namespace), core.WithKind("Secret"))
	}
	return errors.Join(err,
		c.deleteAll(ctx, in.Scopes(), core.WithKind("ConfigMap")),
		c.deleteAll(ctx, in.Scopes(), networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy")),
		c.deleteAll(ctx, own, core.WithKind("Service")),
		c.markUninstalled(ctx, in.Scopes()))
}

type cleaner struct {
	api    client.Client
	ours   client.MatchingLabels
	logger *slog.Logger
}

func (c cleaner) deleteAll(ctx context.Context, namespaces []string, kind schema.GroupVersionKind) error {
	var errs []error
	for _, namespace := range namespaces {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := c.api.List(ctx, list, client.InNamespace(namespace), c.ours); err != nil {
			errs = append(errs, fmt.Errorf("listing objects of the kind %s: %w", kind.Kind, err))
		}
		for _, object := range list.Items {
			object.SetGroupVersionKind(kind)
			if err := c.api.Delete(ctx, &object, client.Preconditions{UID: &object.UID}); client.IgnoreNotFound(err) != nil {
				errs = append(errs, fmt.Errorf("deleting the %s %s/%s: %w", kind.Kind, object.Namespace, object.Name, err))
				continue
			}
			c.logger.Info("deleted", "kind", kind.Kind, "namespace", object.Namespace, "name", object.Name)
		}
	}
	return errors.Join(errs...)
}

// markUninstalled changes each RDEAgent's status to say that nothing runs. It keeps ports and
// conflicts, from which a new installation carries on.
func (c cleaner) markUninstalled(ctx context.Context, namespaces []string) error {
	var errs []error
	for _, namespace := range namespaces {
		list := rdeAgentList()
		if err := c.api.List(ctx, list, client.InNamespace(namespace)); err != nil && !meta.IsNoMatchError(err) {
			errs = append(errs, fmt.Errorf("listing RDEAgents: %w", err))
		}
		for _, object := range list.Items {
			agent, _ := kubestore.Decode(&object) // An invalid RDEAgent has a status too.
			if len(agent.Status.Conditions) == 0 {
				continue
			}
			conditions := slices.DeleteFunc(agent.Status.Conditions, func(c metav1.Condition) bool { return c.Type != crds.ConditionConflict })
			meta.SetStatusCondition(&conditions, *runtime.Problemf("Uninstalled", "Warren has been uninstalled").Condition(crds.ConditionReady, agent))
			for i := range agent.Status.Services {
				agent.Status.Services[i].State = ""
			}
			patch := runtime.Encode(map[string]any{"status": map[string]any{
				"phase": crds.PhaseOffline, "conditions": conditions, "services": agent.Status.Services, "agent": nil,
			}})
			if err := c.api.Status().Patch(ctx, &object, client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
				errs = append(errs, fmt.Errorf("marking the RDEAgent %s/%s Offline: %w", agent.Namespace, agent.Name, err))
			}
		}
	}
	return errors.Join(errs...)
}

func (c cleaner) awaitNoPods(ctx context.Context, namespaces []string, selector client.MatchingLabels) error {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	mayRun := func(pod corev1.Pod) bool {
		return !finished(&pod) && (pod.DeletionTimestamp == nil || time.Since(pod.DeletionTimestamp.Time) < deadNodeDelay)
	}
	for _, namespace := range namespaces {
		for awaited := ""; ; {
			var pods corev1.PodList
			if err := c.api.List(ctx, &pods, client.InNamespace(namespace), selector); err != nil {
				return fmt.Errorf("listing pods: %w", err)
			}
			i := slices.IndexFunc(pods.Items, mayRun)
			if i < 0 {
				break
			}
			if pod := client.ObjectKeyFromObject(&pods.Items[i]).String(); pod != awaited {
				awaited = pod
				c.logger.Info("waiting for a pod to stop", "pod", pod)
			}
			if !backoff.Sleep(ctx, time.Second) {
				return fmt.Errorf("the pod %s is still there: %w", awaited, ctx.Err())
			}
		}
	}
	return nil
}
