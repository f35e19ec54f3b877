//go:build e2e

package deploy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

const (
	chart  = "helm/warren"
	manual = "../docs/guides/kubernetes.md"
)

// An install holds the arguments of one helm install.
type install struct{ release, namespace, values string }

func withValues(values string) install { return install{"warren", "rde", values} }

// Together, the variants take every branch of the templates.
var variants = map[string]install{
	"defaults":      withValues(""),
	"longest names": {strings.Repeat("r", 47), strings.Repeat("n", 63), "{etcd: {members: 3}, monitoring: {serviceMonitors: true, alerts: true, dashboards: true}}"},
	"odd names":     {"null", "1234", `{workspaces: {namespaces: ["1234", "true"]}, tls: {secretName: "1e3"}, etcd: {storageClass: "no"}, monitoring: {serviceMonitors: true}}`},
	"load balancer": withValues(`
domain: dev.example.com
tls: {secretName: wildcard}
proxyProtocol: true
trustedProxies: [10.0.0.0/24, "fd00::/8"]
publicService:
  annotations: {example.com/note: "a: b\n# c {{ .Values }}"}
  loadBalancerClass: example.com/l4
  sourceRanges: [192.0.2.0/24]
  externalTrafficPolicy: Cluster
  quic: false`),
	"balancer ends TLS": withValues(`{domain: dev.example.com, publicService: {endsTLS: true}}`),
	"node port":         withValues(`{domain: dev.example.com, publicURL: "https://dev.example.com:30443/", publicService: {type: NodePort, host: "2001:db8::1"}}`),
	"cluster IP":        withValues(`{publicURL: "https://localhost:9443", publicService: {type: ClusterIP}, networkPolicy: {enabled: false}}`),
	"ingress": withValues(`
domain: dev.example.com
publicURL: https://warren.example.org
trustedProxies: [10.244.0.0/16]
tls: {issuerRef: {kind: ClusterIssuer, name: acme}}
ingress: {enabled: true, className: contour, annotations: {projectcontour.io/websocket-routes: /}}
publicService: {host: tcp.example.com}`),
	"ingress only": withValues(`{ingress: {enabled: true}, trustedProxies: [10.244.0.0/16], publicService: {type: None}}`),
	"own etcd": withValues(`
etcd:
  external:
    endpoints: ["https://a.example.com:2379", "https://[fd00::2]:2379"]
    caSecret: etcd-ca
    certificateSecret: etcd-client
    userSecret: etcd-user`),
	"sign-in": withValues(`
domain: dev.example.com
oidc: {issuer: "https://login.example.com", clientID: warren, secretName: oidc, caSecret: oidc-ca, allowedGroups: ['CN=a, "b" $(c)'], adminGroups: [ops], adminUsers: [root]}`),
	"nodes": withValues(`node: {enabled: true}`),
	"tuned nodes": withValues(`
node: {enabled: true, keepAwake: true, adminPort: 9910, adminBind: 0.0.0.0, etcdFrom: [10.0.0.0/24, "fd00::/8"], resources: null, extraArgs: [--pod-hook=tcx]}
image: {pullSecrets: [pull]}
workspaces: {namespaces: [team-a]}
pods: {nodeSelector: {system: "true"}, tolerations: [{key: system, operator: Exists}], priorityClassName: system-node-critical}`),
	"nodes on own etcd": withValues(`
node: {enabled: true}
etcd: {external: {endpoints: ["https://a.example.com:2379"], caSecret: etcd-ca, certificateSecret: etcd-client, userSecret: etcd-user,
  nodeCertificateSecret: node-client, nodeUserSecret: node-user}}
workspaces: {allowEgress: [10.20.0.0/16]}`),
	"monitored": withValues(`
monitoring: {serviceMonitors: true, alerts: true, dashboards: true, labels: {release: stack}}
node: {enabled: true, adminBind: 0.0.0.0, adminPort: 9910}`),
	"tuned": withValues(`
image: {repository: "images.example.com:5000/rde/warren", tag: "1.10", pullPolicy: Always, pullSecrets: [pull]}
tcpPorts: 30000-30099
defaultTCPAccess: owner
workspaces: {namespaces: [team-a, team-b], isolate: false, podDefaults: {spec: {nodeSelector: {pool: dev}}}}
controlPlane: {replicas: 1, resources: null, extraArgs: [--pprof]}
gateway: {replicas: 5, drainDelaySeconds: 0, drainTimeoutSeconds: 86400, resources: {limits: {cpu: 2, memory: 1Gi}}, extraArgs: ["--access-log=-"]}
etcd: {members: 3, size: 10Gi, storageClass: fast}
networkPolicy: {adminFrom: [{podSelector: {matchLabels: {app: prometheus}}}]}
monitoring: {serviceMonitors: true}
pods:
  annotations: {prometheus.io/port: "9901"}
  nodeSelector: {system: "true"}
  tolerations: [{key: system, operator: Exists}]
  priorityClassName: system-cluster-critical
log: {level: debug, format: json}`),
}

// run returns a program's output, or an error that includes its stderr.
func run(input, program string, args ...string) (string, error) {
	var complaint bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaint
	cmd.Env = append(os.Environ(), "GOGC=400") // These programs are short-lived, and many.
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", program, err, out, &complaint)
	}
	return string(out), nil
}

// templates caches a func() (string, error) for each install, because many tests render the same
// values.
var templates sync.Map

func (in install) template() (string, error) {
	once, _ := templates.LoadOrStore(in, sync.OnceValues(in.helmTemplate))
	return once.(func() (string, error))()
}

func (in install) helmTemplate() (string, error) {
	return run(in.values, "helm", "template", in.release, chart, "--namespace", in.namespace, "--values", "-")
}

type objects []*unstructured.Unstructured

// render returns the chart's objects, and the Service that the operator is told to make.
func (in install) render(t *testing.T) objects {
	t.Helper()
	text, err := in.template()
	if err != nil {
		t.Fatal(err)
	}
	all := parse(t, text)
	files := find[corev1.ConfigMap](t, all, "ConfigMap", in.release+"-controlplane").Data
	return append(all, parse(t, files["public-service.yaml"])...)
}

func parse(t *testing.T, text string) (all objects) {
	t.Helper()
	for decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		if raw.Raw == nil {
			continue
		}
		object := new(unstructured.Unstructured)
		if err := yaml.UnmarshalStrict(raw.Raw, object); err != nil {
			t.Fatal(err)
		}
		all = append(all, object)
	}
}

func convert[T any](t *testing.T, fields map[string]any) (value T) {
	t.Helper()
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(fields, &value, true); err != nil {
		t.Fatal(err)
	}
	return value
}

func find[T any](t *testing.T, all objects, kind, name string) T {
	t.Helper()
	i := slices.IndexFunc(all, func(object *unstructured.Unstructured) bool {
		return object.GetKind() == kind && object.GetName() == name
	})
	if i < 0 {
		t.Fatalf("there is no %s %s", kind, name)
	}
	return convert[T](t, all[i].Object)
}

// pods returns a pod of each component, as its controller would make it.
func (all objects) pods(t *testing.T) map[string]*corev1.Pod {
	t.Helper()
	pods := map[string]*corev1.Pod{}
	for _, object := range all {
		fields, ok, _ := unstructured.NestedMap(object.Object, "spec", "template")
		if !ok {
			continue
		}
		pod := new(convert[corev1.Pod](t, fields))
		pod.Namespace, pod.Name = object.GetNamespace(), object.GetName()
		if object.GetKind() == "StatefulSet" {
			pod.Labels["controller-revision-hash"] = pod.Name + "-0123456789"
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
			}})
		}
		pods[pod.Labels["app.kubernetes.io/component"]] = pod
	}
	if len(pods) < 3 {
		t.Fatalf("the chart has pods of only %d components", len(pods))
	}
	return pods
}

// flagOf returns the value of one of a pod's flags, or "".
func flagOf(pod *corev1.Pod, name string) string {
	for _, arg := range pod.Spec.Containers[0].Args {
		if value, ok := strings.CutPrefix(arg, name+"="); ok {
			return value
		}
	}
	return ""
}
