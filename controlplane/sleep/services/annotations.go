package services

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warren-rde/warren/crds"
)

const (
	annotationPrefix = "scale-to-zero/"

	// These are on Services.
	referenceAnnotation = annotationPrefix + "reference"
	idleAnnotation      = annotationPrefix + "scale-down-time"
	ignoreAnnotation    = annotationPrefix + "ignore-sources"
	// previousAnnotation is on a workload while Warren keeps it at zero. It holds the count to
	// restore.
	previousAnnotation = annotationPrefix + "previous-replicas"
	// exemptLabel is on the nodes that run no daemon.
	exemptLabel = annotationPrefix + "exempt"

	maxIgnored = 64
)

// The kinds of object that a ref names.
const (
	kindDeployment  = "deployment"
	kindStatefulSet = "statefulset"
	kindService     = "service"
)

// A ref names a workload, or a Service that has none.
type ref struct{ namespace, kind, name string }

// String returns the form that annotations and etcd use.
func (r ref) String() string { return r.kind + "/" + r.name }

func (r ref) key() types.NamespacedName {
	return types.NamespacedName{Namespace: r.namespace, Name: r.name}
}

// A problem is why a Service does not sleep. It becomes a condition and an Event.
type problem struct{ reason, message string }

func problemf(reason, format string, args ...any) *problem {
	return &problem{reason, fmt.Sprintf(format, args...)}
}

func invalid(annotation, value, want string) *problem {
	return problemf("InvalidAnnotation", "The annotation %s is %.100q; %s.", annotation, value, want)
}

// annotated reports whether a Service has any of the scaler's annotations.
func annotated(service *corev1.Service) bool {
	for name := range service.Annotations {
		if strings.HasPrefix(name, annotationPrefix) {
			return true
		}
	}
	return false
}

// referenceOf returns the workload that an annotated Service names.
func referenceOf(service *corev1.Service) (ref, *problem) {
	text, ok := service.Annotations[referenceAnnotation]
	if !ok {
		return ref{}, problemf("InvalidAnnotation", "The annotation %s is missing; give it as deployment/NAME or statefulset/NAME.", referenceAnnotation)
	}
	r, ok := parseReference(service.Namespace, text)
	if !ok {
		return r, invalid(referenceAnnotation, text, "give deployment/NAME or statefulset/NAME, in the Service's own namespace")
	}
	return r, nil
}

// parseReference accepts the names that kubectl has for the kinds.
func parseReference(namespace, text string) (ref, bool) {
	kind, name, _ := strings.Cut(strings.TrimSpace(text), "/")
	r := ref{namespace: namespace, name: name}
	switch strings.TrimSuffix(strings.ToLower(kind), ".apps") {
	case "deployment", "deployments", "deploy":
		r.kind = kindDeployment
	case "statefulset", "statefulsets", "sts":
		r.kind = kindStatefulSet
	}
	return r, r.kind != "" && len(validation.IsDNS1123Subdomain(name)) == 0
}

// A spec is what a Service's other annotations ask for.
type spec struct {
	// idle is zero if the Service must never sleep.
	idle time.Duration
	// The pods of ignoredServices are ignored like the ranges.
	ignoredRanges   []netip.Prefix
	ignoredServices []types.NamespacedName
}

func specOf(service *corev1.Service) (s spec, _ *problem) {
	for _, name := range slices.Sorted(maps.Keys(service.Annotations)) {
		if strings.HasPrefix(name, annotationPrefix) && name != referenceAnnotation && name != idleAnnotation && name != ignoreAnnotation {
			return s, problemf("InvalidAnnotation", "The annotation %s is unknown; there are %s, %s and %s.", name, referenceAnnotation, idleAnnotation, ignoreAnnotation)
		}
	}
	text, ok := service.Annotations[idleAnnotation]
	if !ok {
		return s, problemf("InvalidAnnotation", "The annotation %s is missing; give a number of seconds, or a duration such as 30m.", idleAnnotation)
	}
	var err error
	if s.idle, err = crds.ParseDuration(strings.TrimSpace(text)); err != nil {
		return s, invalid(idleAnnotation, text, "it "+err.Error())
	}
	if s.idle != 0 && s.idle < time.Second {
		return s, invalid(idleAnnotation, text, "it must be at least a second, or 0 for never")
	}

	sources := strings.FieldsFunc(service.Annotations[ignoreAnnotation], func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(sources) > maxIgnored {
		return s, problemf("InvalidAnnotation", "The annotation %s names %d sources; the most is %d.", ignoreAnnotation, len(sources), maxIgnored)
	}
	for _, source := range sources {
		if !s.ignore(service.Namespace, source) {
			return s, problemf("InvalidAnnotation", "The annotation %s names %.100q, which is not an address, a CIDR, service/NAME or service/NAMESPACE/NAME.", ignoreAnnotation, source)
		}
	}
	return s, nil
}

func (s *spec) ignore(namespace, source string) bool {
	if ip, err := netip.ParseAddr(source); err == nil {
		s.ignoredRanges = append(s.ignoredRanges, singleAddress(ip))
		return true
	}
	if prefix, err := netip.ParsePrefix(source); err == nil {
		s.ignoredRanges = append(s.ignoredRanges, prefix.Masked())
		return true
	}
	kind, name, _ := strings.Cut(source, "/")
	if other, rest, ok := strings.Cut(name, "/"); ok {
		namespace, name = other, rest
	}
	s.ignoredServices = append(s.ignoredServices, types.NamespacedName{Namespace: namespace, Name: name})
	return slices.Contains([]string{"service", "services", "svc"}, strings.ToLower(kind)) &&
		len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Label(name)) == 0
}

func singleAddress(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }
