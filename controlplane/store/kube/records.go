package kube

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/warren-rde/warren/controlplane/store"
)

// A CoreRecord's name and labels are hashes, as a key fits in neither. It has a
// label for each prefix of its key, and one more while it is in a queue.
const (
	prefixLabel = "frp.byai.io/prefix-"
	workLabel   = "frp.byai.io/work"
)

// watchTimeout is how long a watch of CoreRecords lasts.
const watchTimeout = 5 * time.Minute

type coreRecord struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            coreRecordSpec    `json:"spec"`
}

type coreRecordSpec struct {
	Store string      `json:"store"`
	Key   string      `json:"key"`
	Value []byte      `json:"value,omitempty"`
	Work  *store.Work `json:"work,omitempty"`
}

type records struct {
	objects dynamic.ResourceInterface
	name    string
}

// NewRecords returns the records that are kept under a name, as CoreRecords in a Kubernetes namespace.
func NewRecords(config *rest.Config, namespace, name string) (store.Records, error) {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &records{client.Resource(coreRecords).Namespace(namespace), strings.ToLower(name)}, nil
}

func (s *records) hash(text string) string {
	sum := sha256.Sum256([]byte(s.name + "\x00" + text))
	return hex.EncodeToString(sum[:20])
}

func (s *records) labelOf(prefix string) (name, value string) {
	return prefixLabel + strconv.Itoa(strings.Count(prefix, "/")), s.hash(prefix)
}

func (s *records) encode(r store.Record) (*unstructured.Unstructured, error) {
	labels := map[string]string{}
	for i, c := range r.Key {
		if c == '/' {
			name, value := s.labelOf(r.Key[:i+1])
			labels[name] = value
		}
	}
	if r.Work != nil {
		labels[workLabel] = s.hash("")
	}
	data, err := json.Marshal(coreRecord{
		metav1.TypeMeta{APIVersion: coreRecords.GroupVersion().String(), Kind: "CoreRecord"},
		metav1.ObjectMeta{Name: s.hash(r.Key), Labels: labels, ResourceVersion: r.ETag},
		coreRecordSpec{s.name, r.Key, r.Value, r.Work},
	})
	object := new(unstructured.Unstructured)
	return object, errors.Join(err, object.UnmarshalJSON(data))
}

func decodeRecord(object *unstructured.Unstructured) (store.Record, error) {
	var spec coreRecordSpec
	if err := convert(object.Object["spec"], &spec); err != nil {
		return store.Record{}, fmt.Errorf("the CoreRecord %s is damaged: %w", object.GetName(), err)
	}
	return store.Record{Key: spec.Key, Value: spec.Value, ETag: object.GetResourceVersion(), Work: spec.Work}, nil
}

// request makes one bounded request about CoreRecords, and puts its error in the terms of package store.
func request[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	bounded, cancel := context.WithTimeout(ctx, store.RecordTimeout)
	defer cancel()
	result, err := call(bounded)
	status, _ := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil:
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		err = store.ErrConflict
	case ctx.Err() != nil:
		err = ctx.Err()
	case !apierrors.IsNotFound(err):
		err = unavailable(err)
	// An absent namespace or CRD is a 404 too, and must not pass for an absent record.
	case status != nil && !apierrors.IsUnexpectedServerError(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == coreRecords.Resource:
		err = store.ErrNotFound
	default:
		err = unavailable(fmt.Errorf("the CRD %s or the namespace is missing: %w", coreRecords.GroupResource(), err))
	}
	return result, err
}

func (s *records) Get(ctx context.Context, key string) (store.Record, error) {
	object, err := request(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return s.objects.Get(ctx, s.hash(key), metav1.GetOptions{})
	})
	if err != nil {
		return store.Record{}, err
	}
	return decodeRecord(object)
}

// isVersion keeps Kubernetes from taking "0" to mean any version, or from failing on other text.
func isVersion(etag string) bool {
	n, err := strconv.ParseInt(etag, 10, 64)
	return err == nil && n > 0
}

func (s *records) Save(ctx context.Context, r store.Record) (string, error) {
	if err := store.CheckRecord(r); err != nil {
		return "", err
	}
	if r.ETag == store.AnyVersion {
		return s.overwrite(ctx, r)
	} else if r.ETag != "" && !isVersion(r.ETag) {
		return "", store.ErrConflict
	}
	object, err := s.encode(r)
	if err != nil {
		return "", err
	}
	object, err = request(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		if r.ETag == "" {
			return s.objects.Create(ctx, object, metav1.CreateOptions{})
		}
		// A write that changed nothing would keep its version.
		object.SetAnnotations(map[string]string{"frp.byai.io/replaces": r.ETag})
		return s.objects.Update(ctx, object, metav1.UpdateOptions{})
	})
	if errors.Is(err, store.ErrNotFound) {
		return "", store.ErrConflict
	} else if err != nil {
		return "", err
	}
	return object.GetResourceVersion(), nil
}

// overwrite is needed because a custom resource takes no unconditional update.
func (s *records) overwrite(ctx context.Context, r store.Record) (string, error) {
	for {
		old, err := store.Load(ctx, s, r.Key)
		if err != nil {
			return "", err
		}
		r.ETag = old.ETag
		if etag, err := s.Save(ctx, r); !errors.Is(err, store.ErrConflict) {
			return etag, err
		}
	}
}

func (s *records) Delete(ctx context.Context, key, etag string) error {
	var options metav1.DeleteOptions
	if etag != store.AnyVersion {
		if !isVersion(etag) {
			return store.ErrConflict
		}
		options.Preconditions = &metav1.Preconditions{ResourceVersion: &etag}
	}
	_, err := request(ctx, func(ctx context.Context) (any, error) { return nil, s.objects.Delete(ctx, s.hash(key), options) })
	switch {
	case !errors.Is(err, store.ErrNotFound):
		return err
	case etag == store.AnyVersion:
		return nil
	}
	return store.ErrConflict
}

func (s *records) list(ctx context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	return request(ctx, func(ctx context.Context) (*unstructured.UnstructuredList, error) {
		list, err := s.objects.List(ctx, options)
		// A token lasts a few minutes. Its refusal has one for the same place in newer data.
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.ErrStatus.Continue != "" {
			options.Continue = status.ErrStatus.Continue
			return s.objects.List(ctx, options)
		}
		return list, err
	})
}

func (s *records) Query(ctx context.Context, prefix, token string, limit int) (page []store.Record, next string, err error) {
	if err := store.CheckQuery(prefix, limit); err != nil {
		return nil, "", err
	}
	name, value := s.labelOf(prefix)
	list, err := s.list(ctx, metav1.ListOptions{LabelSelector: name + "=" + value, Limit: int64(limit), Continue: token})
	if token != "" && (apierrors.IsBadRequest(err) || apierrors.IsResourceExpired(err)) {
		return nil, "", store.ErrPageToken
	} else if err != nil {
		return nil, "", err
	}
	for i := range list.Items {
		r, err := decodeRecord(&list.Items[i])
		if err != nil {
			return nil, "", err
		}
		page = append(page, r)
	}
	return page, list.GetContinue(), nil
}

func (s *records) FollowWork(ctx context.Context, all func(map[string]*store.Work), changed func(string, *store.Work)) error {
	options := metav1.ListOptions{LabelSelector: workLabel + "=" + s.hash("")}
	list, err := s.list(ctx, options)
	if err != nil {
		return err
	}
	queued := map[string]*store.Work{}
	for i := range list.Items {
		if r, err := decodeRecord(&list.Items[i]); err == nil {
			queued[r.Key] = r.Work
		}
	}
	all(queued)

	// The time-out brings a fresh list, should the connection have died silently.
	options.ResourceVersion, options.TimeoutSeconds = list.GetResourceVersion(), new(int64(watchTimeout.Seconds()))
	ctx, cancel := context.WithTimeout(ctx, watchTimeout+store.RecordTimeout)
	defer cancel()
	watcher, err := s.objects.Watch(ctx, options)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*unstructured.Unstructured)
		if event.Type == watch.Error || !ok {
			return apierrors.FromObject(event.Object)
		}
		if r, err := decodeRecord(object); err == nil && event.Type == watch.Deleted {
			changed(r.Key, nil)
		} else if err == nil {
			changed(r.Key, r.Work)
		}
	}
	return nil
}
