// Package kubetemplates keeps a template in the API for each WorkspaceTemplate in Kubernetes.
package kubetemplates

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/api/registrations"
	"github.com/warren-rde/warren/controlplane/api/teams"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	// managedByTag is on a template that is a copy of a WorkspaceTemplate.
	managedByTag, managedByKubernetes = "managedBy", "kubernetes"
	// templateResync is how long an edit of such a copy lasts.
	templateResync = time.Minute
)

// A Copier writes templates as an administrator would.
type Copier struct {
	Core     *provider.Provider
	Teams    *teams.Teams
	Registry *registrations.Registry
}

// Run copies the WorkspaceTemplates of a Kubernetes namespace, or with "" of all. It
// returns when it fails or ctx ends.
func (c *Copier) Run(ctx context.Context, client dynamic.Interface, namespace string) error {
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop(nil)

	changed := make(chan struct{}, 1)
	notify := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(client, kubestore.WorkspaceTemplates, namespace, 0, nil, nil).Informer()
	_, errHandler := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, object any) { notify(object) }})
	// The caller reports a failure, and starts again.
	errWatch := informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { stop(err) })
	if err := errors.Join(errHandler, errWatch); err != nil {
		return err
	}
	running.Go(func() { informer.RunWithContext(ctx) })

	// Before the informer has them all, a copy would delete the missing ones.
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	for ctx.Err() == nil {
		if err := c.copyAll(ctx, client.Resource(kubestore.WorkspaceTemplates), informer.GetStore().List(), namespace); err != nil {
			stop(err)
		}
		select {
		case <-changed:
			backoff.Sleep(ctx, 100*time.Millisecond) // Changes tend to come together.
		case <-time.After(templateResync):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (c *Copier) copyAll(ctx context.Context, objects dynamic.NamespaceableResourceInterface, cached []any, scope string) error {
	ctx, cancel := context.WithTimeout(ctx, templateResync)
	defer cancel()
	wanted := map[string]bool{}
	for _, item := range cached {
		object := item.(*unstructured.Unstructured).DeepCopy()
		team := cmp.Or(object.GetLabels()[restapi.TeamLabel], restapi.DefaultTeam)
		path := strings.ToLower(restapi.ResourcePath(team, object.GetNamespace(), restapi.TemplateType, object.GetName()))
		wanted[path] = true
		refused, err := c.call(ctx, http.MethodPut, team, path, map[string]any{
			"properties": object.Object["spec"], "tags": map[string]string{managedByTag: managedByKubernetes},
		})
		if err != nil {
			return err
		}
		status := map[string]any{"observedGeneration": object.GetGeneration(), "accepted": refused == ""}
		if refused != "" {
			status["message"] = strings.ReplaceAll(refused, "properties.", "spec.")
		}
		if fmt.Sprint(status) != fmt.Sprint(object.Object["status"]) {
			object.Object["status"] = status
			_, err := objects.Namespace(object.GetNamespace()).UpdateStatus(ctx, object, metav1.UpdateOptions{})
			// An object that has changed since it was cached brings another round.
			if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	return c.Core.EachResource(ctx, &corepb.ListResourcesRequest{Type: restapi.TemplateType}, func(t *corepb.Resource) error {
		if t.GetTags()[managedByTag] != managedByKubernetes || wanted[strings.ToLower(t.GetId())] || scope != "" && t.GetGroup() != scope {
			return nil
		}
		_, err := c.call(ctx, http.MethodDelete, t.GetTeam(), t.GetId(), nil) // One that is in use stays until it is not.
		return err
	})
}

// call makes an administrator's request, and returns why it was refused.
func (c *Copier) call(ctx context.Context, method, teamName, path string, body any) (refused string, _ error) {
	registered, errTeam := c.Teams.IsRegistered(ctx, strings.ToLower(teamName))
	watched, errWatched := c.Registry.Watched(ctx)
	data, errBody := json.Marshal(body)
	r, errRequest := http.NewRequestWithContext(ctx, method, path+"?api-version="+restapi.Version, bytes.NewReader(data))
	if err := errors.Join(errTeam, errWatched, errBody, errRequest); err != nil {
		return "", err
	}
	if method == http.MethodPut && !registered {
		return fmt.Sprintf("there is no team %s, or it is not Registered", teamName), nil
	}
	err := c.Core.Do(r, provider.Call{User: managedByKubernetes, Admin: true, Watched: watched})
	if refusal, ok := errors.AsType[*restapi.Error](err); ok && refusal.Status < http.StatusTooManyRequests {
		return refusal.Message, nil
	}
	return "", err
}
