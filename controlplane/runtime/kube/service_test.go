//go:build e2e

package kube

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
)

func (w *world) service() *corev1.Service {
	service := &corev1.Service{}
	must.Do(w.T, client.IgnoreNotFound(w.api.Get(w.Context(), client.ObjectKey{Namespace: w.config.Installation.Namespace, Name: "warren-public"}, service)))
	return service
}

func (w *world) awaitPorts(want string) {
	w.Helper()
	w.await("the Service's ports", want, func() any {
		var ports []string
		for _, port := range w.service().Spec.Ports {
			ports = append(ports, port.Name+">"+port.TargetPort.String())
		}
		return ports
	})
}

func withPort(port int) string {
	return fmt.Sprintf(`{services: [{name: ssh, id: ssh, port: %d}]}`, port)
}

func (w *world) assign(port int) *crds.RDEAgent {
	return w.declare(fmt.Sprint("port", port), "workloadContainer: null", withPort(port))
}

func publicServiceFollows(w *world) {
	w.config.PublicService = parse[corev1.Service](w.T, `
metadata: {annotations: {configured: a}}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  loadBalancerSourceRanges: [192.0.2.0/24]
  selector: {app: gateway}
  ports: [{name: https, port: 443, targetPort: 8443}, {port: 443, protocol: UDP}]`)
	w.start()
	w.awaitPorts("[https>8443 udp-443>443]")
	dns := w.declare("dns", "workloadContainer: null", `{services: [{name: a, id: a, port: 53}, {name: b, id: b, port: 53, udp: true}]}`)
	w.awaitPorts("[https>8443 udp-443>443 tcp-53>53 udp-53>53]")
	w.delete(w.object(dns))
	agent := w.assign(2001)
	w.awaitPorts("[https>8443 udp-443>443 tcp-2001>2001]")
	w.patch(w.service(), `metadata: {annotations: {cloud: b}, finalizers: [example.com/cloud]}`)
	before := w.service()

	w.assign(2000)
	w.awaitPorts("[https>8443 udp-443>443 tcp-2000>2000 tcp-2001>2001]")
	after := w.service()
	equal(w.T, "the first port, with its nodePort", after.Spec.Ports[3], before.Spec.Ports[2])
	equal(w.T, "healthCheckNodePort", after.Spec.HealthCheckNodePort, before.Spec.HealthCheckNodePort)
	w.checkQuiet(agent)

	w.patch(after, `{metadata: {labels: null}, spec: {selector: {more: c}, ports: [{name: admin, port: 9901}]}}`)
	w.awaitPorts("[https>8443 udp-443>443 tcp-2000>2000 tcp-2001>2001]")
	equal(w.T, "the selector", w.service().Spec.Selector, map[string]string{"app": "gateway"})

	w.config.PublicService = parse[corev1.Service](w.T, `spec: {selector: {app: gateway}, ports: [{name: https, port: 443, targetPort: 8443}]}`)
	w.start()
	w.delete(w.object(agent))
	w.awaitPorts("[https>8443 tcp-2000>2000]")
	after = w.service()
	equal(w.T, "the type, the annotations and the finalizer", fmt.Sprintf("%s %q %q %s", after.Spec.Type, after.Annotations["configured"], after.Annotations["cloud"], after.Finalizers),
		`ClusterIP "" "b" [example.com/cloud]`)

	w.config.PublicService = nil
	w.start()
	w.await("the Service is being deleted", "true", func() any { return w.service().DeletionTimestamp != nil })
}

func refusedPort(w *world) {
	w.manifest(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: ports}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE]}]}
  validations: [{expression: "request.namespace != '` + w.config.Installation.Namespace + `' || object.spec.ports.all(p, p.port != 3002)", message: not that one}]`)
	binding := w.manifest(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: ports},
		spec: {policyName: ports, validationActions: [Deny]}}`)
	w.await("the policy", "not that one", func() any {
		return w.api.Create(w.Context(), parse[corev1.Service](w.T, `{metadata: {name: probe, namespace: `+w.config.Installation.Namespace+`}, spec: {ports: [{port: 3002}]}}`), client.DryRunAll)
	})

	w.config.PublicService = parse[corev1.Service](w.T, `spec: {ports: [{name: https, port: 443, targetPort: 8443}]}`)
	taken, first, refused := w.assign(443), w.assign(3001), w.assign(3002)
	w.assign(3003)
	w.start()
	w.awaitCondition(refused, crds.ConditionPortsExposed, "not that one")
	w.awaitCondition(taken, crds.ConditionPortsExposed, "False Rejected: Port 443 cannot be reached")
	w.awaitCondition(first, crds.ConditionPortsExposed, "none")
	w.assign(3004)
	w.awaitPorts("[https>8443 tcp-3001>3001 tcp-3003>3003 tcp-3004>3004]")

	w.delete(binding)
	w.awaitCondition(refused, crds.ConditionPortsExposed, "none")
	w.awaitPorts("tcp-3002>3002")
}

func foreignService(w *world) {
	theirs := w.manifest(`{apiVersion: v1, kind: Service, metadata: {name: warren-public, namespace: ` + w.config.Installation.Namespace + `}, spec: {ports: [{port: 2000}]}}`)
	w.config.PublicService = parse[corev1.Service](w.T, `spec: {ports: [{port: 443}]}`)
	w.start()
	w.awaitCondition(w.assign(2000), crds.ConditionPortsExposed, "False NotOwned")
	equal(w.T, "its version", w.service().ResourceVersion, theirs.GetResourceVersion())
}

func nodePortService(w *world) {
	// Kubernetes allocates from the bottom of the range last, so these are free.
	w.manifest(`{apiVersion: v1, kind: Service, metadata: {name: theirs}, spec: {type: NodePort, ports: [{port: 1, nodePort: 30002}]}}`)
	w.config.PublicService = parse[corev1.Service](w.T, `spec: {type: NodePort, ports: [{port: 443}]}`)
	agents := map[int32]*crds.RDEAgent{}
	for _, port := range []int32{2000, 2001, 2002, 30001, 30002} {
		agents[port] = w.assign(int(port))
	}
	w.start()
	w.awaitCondition(agents[30001], crds.ConditionPortsExposed, "none")
	nodePort := func(port int32) int32 { return findPort(w.service().Spec.Ports, corev1.ProtocolTCP, port).NodePort }
	equal(w.T, "the node port of 30001", nodePort(30001), 30001)
	for _, port := range []int32{2000, 30002} {
		w.awaitCondition(agents[port], crds.ConditionPortsExposed, "False OtherNodePort")
		w.awaitCondition(agents[port], crds.ConditionPortsExposed, fmt.Sprintf("use port %d of a node", nodePort(port)))
	}
	equal(w.T, "writes: one out of range, one taken, one accepted", len(w.writes()), 3)
}
