package services

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func annotatedService(pairs ...string) *corev1.Service {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Annotations: map[string]string{}}}
	for pair := range slices.Chunk(pairs, 2) {
		service.Annotations[pair[0]] = pair[1]
	}
	return service
}

func TestReferences(t *testing.T) {
	for text, want := range map[string]string{
		"deployment/api": "deployment/api", "Deployment/api": "deployment/api", "deploy/api\n": "deployment/api",
		"deployment.apps/api.v2": "deployment/api.v2", "sts/db": "statefulset/db", "StatefulSets/db": "statefulset/db",
		"api": "", "daemonset/api": "", "deployment/": "", "deployment/other/api": "", "deployment/API": "", "": "",
	} {
		got, bad := referenceOf(annotatedService(referenceAnnotation, text))
		switch {
		case want == "" && (bad == nil || !strings.Contains(bad.message, fmt.Sprintf("%q", text))):
			t.Errorf("%q gives %v and the problem %v, want one that quotes it", text, got, bad)
		case want != "" && (bad != nil || got.String() != want || got.namespace != "shop"):
			t.Errorf("%q gives %v and the problem %v, want %s", text, got, bad, want)
		}
	}
}

func TestSpecs(t *testing.T) {
	for _, c := range []struct {
		annotations []string
		want        string
	}{
		{[]string{idleAnnotation, "30"}, "30s [] []"},
		{[]string{idleAnnotation, " 1h30m\n"}, "1h30m0s [] []"},
		{[]string{idleAnnotation, "1d"}, "24h0m0s [] []"},
		{[]string{idleAnnotation, "0"}, "0s [] []"},
		{[]string{idleAnnotation, "5", ignoreAnnotation, "10.1.2.3/8,\n2001:db8::1, svc/checker service/monitoring/prometheus,"},
			"5s [10.0.0.0/8 2001:db8::1/128] [shop/checker monitoring/prometheus]"},

		{nil, "scale-down-time is missing"},
		{[]string{idleAnnotation, "-5"}, `is "-5"; it must be a number of seconds`},
		{[]string{idleAnnotation, "0.1s"}, "at least a second"},
		{[]string{"scale-to-zero/scaledown-time", "30"}, "scale-to-zero/scaledown-time is unknown"},
		{[]string{idleAnnotation, "5", ignoreAnnotation, "10.0.0.0/33"}, `names "10.0.0.0/33"`},
		{[]string{idleAnnotation, "5", ignoreAnnotation, "prometheus"}, `names "prometheus"`},
		{[]string{idleAnnotation, "5", ignoreAnnotation, strings.Repeat("10.0.0.1,", 65)}, "the most is 64"},
	} {
		s, bad := specOf(annotatedService(c.annotations...))
		got := fmt.Sprint(s.idle, s.ignoredRanges, s.ignoredServices)
		if bad != nil {
			got = bad.message
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q gives %q, want %q", c.annotations, got, c.want)
		}
	}
}
