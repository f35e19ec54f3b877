package apiserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/warren-rde/warren/controlplane/apiserver/provider"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/corepb"
)

const (
	// managedByTag is on a template that is a copy of a WorkspaceTemplate.
	managedByTag, managedByKubernetes = "managedBy", "kubernetes"
	// templateResync is how long an edit of such a copy lasts.
	templateResync = time.Minute
)

// FollowTemplates keeps a template for each WorkspaceTemplate of a Kubernetes
// namespace, or with "" of all. It returns when it fails or ctx ends.
func (s *Server) FollowTemplates(ctx context.Context, client dynamic.Interface, namespace string) error {
	objects := client.Resource(kubestore.WorkspaceTemplates)
	for ctx.Err() == nil {
		bounded, cancel := context.WithTimeout(ctx, templateResync)
		list, err := objects.Namespace(namespace).List(bounded, metav1.ListOptions{})
		if err == nil {
			err = s.copyTemplates(bounded, objects, list, namespace)
		}
		if err == nil {
			err = awaitChange(bounded, objects.Namespace(namespace), list.GetResourceVersion())
		}
		if cancel(); err != nil {
			return err
		}
	}
	return nil
}

func awaitChange(ctx context.Context, objects dynamic.ResourceInterface, since string) error {
	watcher, err := objects.Watch(ctx, metav1.ListOptions{ResourceVersion: since})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	<-watcher.ResultChan()
	backoff.Sleep(ctx, 100*time.Millisecond) // Changes tend to come together.
	return nil
}

func (s *Server) copyTemplates(ctx context.Context, objects dynamic.NamespaceableResourceInterface, list *unstructured.UnstructuredList, scope string) error {
	wanted := map[string]bool{}
	for _, object := range list.Items {
		team := cmp.Or(object.GetLabels()[api.TeamLabel], api.DefaultTeam)
		path := strings.ToLower(api.ResourcePath(team, object.GetNamespace(), api.TemplateType, object.GetName()))
		wanted[path] = true
		refused, err := s.callBuiltin(ctx, http.MethodPut, team, path, map[string]any{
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
			if _, err := objects.Namespace(object.GetNamespace()).UpdateStatus(ctx, &object, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
	}
	return s.builtin.Each(ctx, "templates", func(t *corepb.Resource) error {
		if t.GetTags()[managedByTag] != managedByKubernetes || wanted[strings.ToLower(t.GetId())] || scope != "" && t.GetGroup() != scope {
			return nil
		}
		_, err := s.callBuiltin(ctx, http.MethodDelete, t.GetTeam(), t.GetId(), nil) // One that is in use stays until it is not.
		return err
	})
}

// callBuiltin makes an administrator's request, and returns why it was refused.
func (s *Server) callBuiltin(ctx context.Context, method, teamName, path string, body any) (refused string, _ error) {
	t, errTeam := s.team(ctx, strings.ToLower(teamName))
	watched, errWatched := s.watched(ctx)
	data, errBody := json.Marshal(body)
	r, errRequest := http.NewRequestWithContext(ctx, method, path+"?api-version="+api.Version, bytes.NewReader(data))
	if err := errors.Join(errTeam, errWatched, errBody, errRequest); err != nil {
		return "", err
	}
	if method == http.MethodPut && (t == nil || t.State != api.Registered) {
		return fmt.Sprintf("there is no team %s, or it is not Registered", teamName), nil
	}
	err := s.builtin.Do(r, provider.Call{User: managedByKubernetes, Admin: true, Watched: watched})
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status < http.StatusTooManyRequests {
		return refusal.Message, nil
	}
	return "", err
}
