package kube

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/warren-rde/warren/controlplane/store"
)

var (
	secrets    = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	namespaces = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
)

// restoredAnnotation is on a restored RDEAgent, with the UID that it had.
const restoredAnnotation = "frp.byai.io/restored-from"

// A Snapshot has the objects in which an installation keeps what must last.
type Snapshot struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`

	Secrets   []*unstructured.Unstructured `json:"secrets"`
	RDEAgents []*unstructured.Unstructured `json:"rdeAgents"` // oldest first
	Records   []*unstructured.Unstructured `json:"coreRecords"`
	Templates []*unstructured.Unstructured `json:"workspaceTemplates"`
}

// Export reads an installation, one kind of object after another.
func Export(ctx context.Context, in Installation) (*Snapshot, error) {
	client, err := backupClient(in.REST)
	if err := errors.Join(err, in.Check()); err != nil {
		return nil, err
	}
	s, own := &Snapshot{Namespace: in.Namespace, Name: in.Name}, []string{in.Namespace}
	list := func(resource schema.GroupVersionResource, scopes []string, selector string) (objects []*unstructured.Unstructured) {
		if err == nil {
			objects, err = listAll(ctx, client, resource, scopes, selector)
		}
		return objects
	}
	// RDEAgents come after the workspaces' records that they follow from, and before their tokens.
	s.Records = list(coreRecords, own, "")
	s.Templates = list(WorkspaceTemplates, in.Scopes(), "")
	s.RDEAgents = list(rdeAgents, in.Scopes(), "")
	// A Secret with an owner is a pod's, and is made again.
	s.Secrets = slices.DeleteFunc(list(secrets, own, in.selector()), func(o *unstructured.Unstructured) bool { return metav1.GetControllerOf(o) != nil })
	if err != nil {
		return nil, err
	}
	sortByAge(s.RDEAgents)
	_, err = s.keys("this cluster")
	return s, err
}

func backupClient(config *rest.Config) (dynamic.Interface, error) {
	bounded := rest.CopyConfig(config)
	bounded.Timeout = time.Minute
	return dynamic.NewForConfig(bounded)
}

func listAll(ctx context.Context, client dynamic.Interface, resource schema.GroupVersionResource, scopes []string, selector string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for _, scope := range scopes {
		pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.Resource(resource).Namespace(scope).List(ctx, options)
		})
		err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(item runtime.Object) error {
			if object := item.(*unstructured.Unstructured); object.GetDeletionTimestamp() == nil {
				object.SetManagedFields(nil)
				objects = append(objects, object)
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource.Resource, err)
		}
	}
	return objects, nil
}

func sortByAge(objects []*unstructured.Unstructured) {
	ages := map[types.UID]int64{}
	for _, object := range objects {
		agent, _ := Decode(object) // An invalid one has an age too.
		ages[agent.UID] = age(agent, agent.Status)
	}
	slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int { return cmp.Compare(ages[a.GetUID()], ages[b.GetUID()]) })
}

func (s *Snapshot) secretName(suffix string) string {
	return Installation{Name: s.Name}.secretName(suffix)
}

// keys returns the Secret with the keys, if it has a format that this program knows.
func (s *Snapshot) keys(where string) (*unstructured.Unstructured, error) {
	i := slices.IndexFunc(s.Secrets, func(o *unstructured.Unstructured) bool { return o.GetName() == s.secretName(keysSecret) })
	if i < 0 {
		return nil, fmt.Errorf("%s has no installation %s in the namespace %s", where, s.Name, s.Namespace)
	}
	encoded, _, _ := unstructured.NestedString(s.Secrets[i].Object, "data", formatKey)
	format, _ := base64.StdEncoding.DecodeString(encoded) // CheckFormat refuses what is left of a bad one.
	return s.Secrets[i], store.CheckFormat(where, format)
}

// Import creates the objects in a cluster that lacks the installation, and leaves
// alone those that exist. The keys come last, so that it can be repeated until then.
func (s *Snapshot) Import(ctx context.Context, config *rest.Config) error {
	client, err := backupClient(config)
	if err != nil {
		return err
	}
	keys, err := s.keys("the backup")
	if err != nil {
		return err
	}
	if err := s.checkCluster(ctx, client); err != nil {
		return err
	}
	if err := s.recreateAll(ctx, client, keys); err != nil {
		return fmt.Errorf("the restore is incomplete, so run it again before you install: %w", err)
	}
	return nil
}

func (s *Snapshot) recreateAll(ctx context.Context, client dynamic.Interface, keys *unstructured.Unstructured) error {
	renamed := map[string]string{}
	for _, agent := range s.RDEAgents {
		uid, err := recreateAgent(ctx, client.Resource(rdeAgents).Namespace(agent.GetNamespace()), agent)
		if err != nil {
			return err
		}
		renamed[s.secretName(tokensSecret+string(agent.GetUID()))] = s.secretName(tokensSecret + string(uid))
	}
	var others []*unstructured.Unstructured
	for _, secret := range s.Secrets {
		if secret != keys {
			// Tokens follow their RDEAgent to its new UID.
			secret = secret.DeepCopy()
			secret.SetName(cmp.Or(renamed[secret.GetName()], secret.GetName()))
			others = append(others, secret)
		}
	}
	for _, kind := range []struct {
		resource schema.GroupVersionResource
		objects  []*unstructured.Unstructured
	}{{WorkspaceTemplates, s.Templates}, {coreRecords, s.Records}, {secrets, append(others, keys)}} {
		for _, object := range kind.objects {
			if _, err := recreate(ctx, client.Resource(kind.resource).Namespace(object.GetNamespace()), object); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkCluster finds what would stop a restore before that has written anything.
func (s *Snapshot) checkCluster(ctx context.Context, client dynamic.Interface) error {
	name := s.secretName(keysSecret)
	if _, err := client.Resource(secrets).Namespace(s.Namespace).Get(ctx, name, metav1.GetOptions{}); err == nil {
		return fmt.Errorf("there is an installation here already, with the Secret %s/%s; uninstall it, run \"warrend cleanup --purge\", restore, and then install", s.Namespace, name)
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	for _, resource := range []schema.GroupVersionResource{rdeAgents, coreRecords, WorkspaceTemplates} {
		if _, err := client.Resource(resource).Namespace(s.Namespace).List(ctx, metav1.ListOptions{Limit: 1}); apierrors.IsNotFound(err) {
			return errors.New("this cluster lacks Warren's CRDs; apply those in the chart's crds/ first")
		}
	}
	var missing []string
	seen := map[string]bool{}
	for _, object := range slices.Concat(s.Secrets, s.RDEAgents, s.Templates) {
		if namespace := object.GetNamespace(); !seen[namespace] {
			seen[namespace] = true
			// Whoever may not read namespaces learns of a missing one later.
			if _, err := client.Resource(namespaces).Get(ctx, namespace, metav1.GetOptions{}); apierrors.IsNotFound(err) {
				missing = append(missing, namespace)
			}
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("create these namespaces first, with the labels and quotas that they had: %s", strings.Join(missing, ", "))
	}
	return nil
}

// recreate returns the object of that name, which it creates unless one exists.
func recreate(ctx context.Context, objects dynamic.ResourceInterface, old *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	object := old.DeepCopy()
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetOwnerReferences(nil) // The garbage collector would find those UIDs gone.
	current, err := objects.Create(ctx, object, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		current, err = objects.Get(ctx, object.GetName(), metav1.GetOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s/%s: %w", old.GetKind(), old.GetNamespace(), old.GetName(), err)
	}
	return current, nil
}

// recreateAgent returns the UID under which an RDEAgent's tokens belong. Another
// RDEAgent that has taken its name gets neither those nor its status.
func recreateAgent(ctx context.Context, agents dynamic.ResourceInterface, old *unstructured.Unstructured) (types.UID, error) {
	marked := old.DeepCopy()
	annotations := map[string]string{}
	maps.Copy(annotations, old.GetAnnotations())
	annotations[restoredAnnotation] = string(old.GetUID())
	marked.SetAnnotations(annotations)
	current, err := recreate(ctx, agents, marked)
	if err != nil || current.GetAnnotations()[restoredAnnotation] != string(old.GetUID()) {
		return old.GetUID(), err
	}
	if status := old.Object["status"]; status != nil && current.Object["status"] == nil {
		current.Object["status"] = status
		if _, err := agents.UpdateStatus(ctx, current, metav1.UpdateOptions{}); err != nil {
			return "", fmt.Errorf("the status of RDEAgent %s/%s: %w", old.GetNamespace(), old.GetName(), err)
		}
	}
	return current.GetUID(), nil
}
