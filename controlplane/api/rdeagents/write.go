package rdeagents

import (
	"cmp"
	"net/http"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

func (a *API) put(r *provider.Request, old *crds.RDEAgent, body []byte, dryRun bool) (arm.Response, error) {
	agent, err := decode(r, body)
	if err != nil {
		return arm.Response{}, err
	}
	// Applying a manifest again must not start a workload that its owner has stopped. The
	// body for a PATCH has the stored value already, unless the patch removes it.
	if r.Method == http.MethodPut && !restapi.SaysSuspended(body) {
		agent.Spec.Suspended = old != nil && old.Spec.Suspended
	}
	a.keepRuntime(r, agent, old)
	change, err := compare(agent, old)
	if err == nil && change != restapi.Unchanged {
		err = arm.InvalidFields("properties.", runtime.Refusals(a.Runtime, agent))
	}
	switch {
	case err != nil:
		return arm.Response{}, err
	case change == restapi.Unchanged:
		return written(change, old), nil
	case dryRun:
		return written(change, agent), a.Store.CheckRDEAgent(r.Context(), agent, old)
	}

	stored, revision, err := a.Store.PutRDEAgent(r.Context(), agent, old)
	if err != nil {
		return arm.Response{}, err
	}
	a.auditAndSettle(r, revision, "RDEAgent "+string(change), "rdeagent", nameOf(r), "owner", agent.Spec.Owner, "access", a.accessOf(agent))
	// By now it has its addresses. The write stands even if they cannot be read.
	if settled, etag, _ := a.load(r); etag == restapi.ETag(stored) {
		stored = settled
	}
	return written(change, stored), nil
}

// keepRuntime gives an RDEAgent the annotations that Warren has set, which no manifest needs to repeat. The runtime
// takes over only a new workloadContainer, so one that somebody runs by hand stays theirs until it is rebuilt.
func (a *API) keepRuntime(r *provider.Request, agent, old *crds.RDEAgent) {
	old = cmp.Or(old, new(crds.RDEAgent))
	for _, name := range []string{runtime.Annotation, runtime.RebuildAnnotation} {
		if value := old.Annotations[name]; value != "" && agent.Annotations[name] == "" {
			metav1.SetMetaDataAnnotation(&agent.ObjectMeta, name, value)
		}
	}
	if agent.Spec.WorkloadContainer != nil && old.Spec.WorkloadContainer == nil {
		_ = runtime.Adopt(r.Context(), a.Runtime, agent) // Without a runtime its agent is run by hand, and its status says so.
	}
}

func written(change restapi.Change, agent *crds.RDEAgent) arm.Response {
	return arm.Written(change, restapi.ETag(agent), restapi.FromObject(agent))
}

// decode returns the valid RDEAgent, with defaults, that the body of a PUT asks for.
func decode(r *provider.Request, data []byte) (*crds.RDEAgent, error) {
	var body restapi.RDEAgent
	if err := arm.Decode(data, &body); err != nil {
		return nil, err
	}
	meta := body.Properties.Metadata
	agent := &crds.RDEAgent{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name, Labels: meta.Labels, Annotations: meta.Annotations},
		Spec:       body.Properties.Spec,
	}
	agent.Default()
	errs := agent.Validate()
	if meta.Name != "" && meta.Name != r.Name {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), meta.Name, "must be absent, or the name in the URL"))
	}
	if meta.Namespace != "" && meta.Namespace != r.Namespace {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "namespace"), meta.Namespace, "must be absent, or the resource group in the URL"))
	}
	return agent, arm.InvalidFields("properties.", errs)
}

// compare tells what storing agent in place of old, which may be nil, would do.
func compare(agent, old *crds.RDEAgent) (restapi.Change, error) {
	same := equality.Semantic.DeepEqual
	switch {
	case old == nil:
		return restapi.Created, nil
	case same(agent.Spec, old.Spec) && same(agent.Labels, old.Labels) && same(agent.Annotations, old.Annotations):
		return restapi.Unchanged, nil
	}
	return restapi.Configured, arm.InvalidFields("properties.", agent.ValidateUpdate(old))
}

// accessOf lists each service's level of access, and those with whom it is shared.
func (a *API) accessOf(agent *crds.RDEAgent) map[string][]string {
	access := map[string][]string{}
	for _, service := range a.Access.Services(&agent.Spec) {
		access[service.Name] = append([]string{string(service.Access)}, service.SharedWith...)
	}
	return access
}

func (a *API) delete(r *provider.Request, old *crds.RDEAgent, dryRun bool) (arm.Response, error) {
	if !dryRun {
		revision, err := a.Store.DeleteRDEAgent(r.Context(), old)
		if err != nil {
			return arm.Response{}, err
		}
		a.auditAndSettle(r, revision, "RDEAgent deleted", "rdeagent", nameOf(r))
	}
	return arm.Response{Status: http.StatusOK}, nil
}

// auditAndSettle audits a write to the store, and waits for it to take effect.
func (a *API) auditAndSettle(r *provider.Request, revision int64, what string, attrs ...any) {
	a.Audit.Write(r, what, attrs...)
	a.Settle(r.Context(), revision)
}
