//go:build e2e

package kube

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/test/must"
)

// mutatingWebhook changes an image that the operator has set, as a registry mirror's
// does, and marks the template differently at each write.
func mutatingWebhook(w *world) {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
		var deployment appsv1.Deployment
		if err := json.Unmarshal(request.Object.Raw, &deployment); err != nil {
			return admission.Denied(err.Error())
		}
		deployment.Spec.Template.Spec.Containers[0].Image = "mirrored"
		metav1.SetMetaDataAnnotation(&deployment.Spec.Template.ObjectMeta, "request", string(request.UID))
		return admission.PatchResponseFromRaw(request.Object.Raw, runtime.Encode(deployment))
	})})
	defer server.Close()
	defer w.delete(w.manifest(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: mirror}
webhooks:
- name: mirror.example.com
  clientConfig: {url: %q, caBundle: %s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
  rules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}]
  admissionReviewVersions: [v1]
  sideEffects: None`, server.URL, runtime.Encode(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})), w.namespace)))
	w.await("the webhook", "mirrored", func() any {
		probe := parse[appsv1.Deployment](w.T, `{metadata: {name: probe, namespace: `+w.namespace+`}, spec: {selector: {matchLabels: {a: b}},
			template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`)
		must.Do(w.T, w.api.Create(w.Context(), probe, client.DryRunAll))
		return probe.Spec.Template.Spec.Containers[0].Image
	})

	w.start()
	agent := w.studio("")
	equal(w.T, "the image", w.runPod(agent).Spec.Containers[0].Image, "mirrored")
	w.checkQuiet(agent)
}
