//go:build e2e

package controlplane

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/sleep/services"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
)

func testAnnotatedServicesAreListedInPages(t *testing.T, s *site) {
	objects, err := client.New(s.rest, client.Options{})
	must.Do(t, err)
	must.Do(t, objects.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}))
	for name, annotations := range map[string]map[string]string{
		"api":        {"scale-to-zero/reference": "deployment/api"},
		"incomplete": {"scale-to-zero/scale-down-time": "30"},
		"plain":      nil,
		"web":        {"scale-to-zero/reference": "deployment/web"},
	} {
		must.Do(t, objects.Create(t.Context(), &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Annotations: annotations},
			Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
		}))
	}
	scaler, err := services.New(services.Config{REST: s.rest, Etcd: etcdtest.New(t), Logger: slog.Default(), Registerer: prometheus.NewRegistry()})
	must.Do(t, err)

	for _, c := range []struct{ scope, after, want string }{
		{"", "", `api(deployment/api) incomplete() of 3, then "shop/incomplete"`},
		{"shop", "shop/incomplete", `web(deployment/web) of 3, then ""`},
		{"default", "", `of 0, then ""`},
	} {
		must.Await(t, "a page has "+c.want, func() bool {
			page, last, err := scaler.List(t.Context(), []string{c.scope}, c.after, 2)
			must.Do(t, err)
			var got string
			for _, service := range page.Value {
				got += fmt.Sprintf("%s(%s) ", service.Name, service.Properties.Workload)
			}
			return fmt.Sprintf("%sof %d, then %q", got, page.Total, last) == c.want
		})
	}
}
