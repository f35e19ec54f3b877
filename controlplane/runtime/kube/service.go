package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

// configuredAnnotation is on the public Service, with the configuration last applied
// to it. That tells a setting that was removed from one that someone else added.
const configuredAnnotation = "frp.byai.io/configured"

// A publicPort is a port that an RDEAgent's service has on the gateways.
type publicPort struct {
	number   int32
	protocol corev1.Protocol
}

func (p publicPort) compare(other publicPort) int {
	return cmp.Or(cmp.Compare(p.number, other.number), cmp.Compare(p.protocol, other.protocol))
}

// publicService reconciles the Service through which the ports of TCP and UDP services are reached.
type publicService struct {
	*operator

	// refusals has the ports that Kubernetes would not add. They are left out until
	// retryAt, so that the search for them is not repeated for each new port.
	refusals map[publicPort]*runtime.Problem
	retryAt  time.Time

	nodePorts nodePorts
}

func (s *publicService) reconcile(ctx context.Context, _ types.NamespacedName) (again time.Duration, _ error) {
	agents := rdeAgentList()
	if err := s.cached.List(ctx, agents, client.UnsafeDisableDeepCopy); err != nil {
		return 0, err
	}
	var ports []publicPort
	for _, agent := range agents.Items {
		ports = append(ports, assignedPorts(&agent)...)
	}
	slices.SortFunc(ports, publicPort.compare)

	service, err := s.sync(ctx, slices.Compact(ports))
	failure := runtime.ProblemIn(err)
	if err != nil && failure == nil {
		return 0, markStale(err)
	}
	for _, agent := range agents.Items {
		var condition *metav1.Condition
		for _, port := range assignedPorts(&agent) {
			if why := s.whyUnreachable(service, port, failure); why != nil && condition == nil {
				condition = &metav1.Condition{
					Type: crds.ConditionPortsExposed, Status: metav1.ConditionFalse, Reason: why.Reason,
					Message: fmt.Sprintf("Port %d cannot be reached from outside the cluster. %v", port.number, why),
				}
			}
		}
		s.Report(agent.GetUID(), crds.ConditionPortsExposed, condition)
	}
	if failure == nil && len(s.refusals) > 0 {
		return max(time.Until(s.retryAt), portBatchDelay), nil
	}
	return 0, err
}

// whyUnreachable says why a port cannot be reached through the Service that sync returned, or returns
// nil.
func (s *publicService) whyUnreachable(service *corev1.Service, port publicPort, failure *runtime.Problem) *runtime.Problem {
	if service == nil {
		return nil
	}
	if !exposes(service, port) {
		return cmp.Or(failure, s.refusals[port], runtime.Problemf(runtime.ReasonRejected, "The Service %s has that port for another purpose, or drops it", service.Name))
	}
	if nodePort := findPort(service.Spec.Ports, port.protocol, port.number).NodePort; service.Spec.Type == corev1.ServiceTypeNodePort && nodePort != port.number {
		return runtime.Problemf("OtherNodePort", "It is not to be had as a node port; use port %d of a node instead", nodePort)
	}
	return nil
}

// assignedPorts returns an RDEAgent's ports. It reads only the status, which an invalid RDEAgent has
// too.
func assignedPorts(agent *unstructured.Unstructured) (ports []publicPort) {
	field, _, _ := unstructured.NestedFieldNoCopy(agent.Object, "status", "services")
	services, _ := field.([]any)
	for _, service := range services {
		fields, _ := service.(map[string]any)
		if port, _ := fields["port"].(int64); port > 0 {
			protocol := corev1.ProtocolTCP
			if udp, _ := fields["udp"].(bool); udp {
				protocol = corev1.ProtocolUDP
			}
			ports = append(ports, publicPort{int32(port), protocol})
		}
	}
	return ports
}

// sync updates the Service and returns it as it is stored, even together with a Problem. It returns
// nil if no Service is configured.
func (s *publicService) sync(ctx context.Context, ports []publicPort) (*corev1.Service, error) {
	var name string
	if s.PublicService != nil && len(s.PublicService.Spec.Ports)+len(ports) > 0 { // A Service must have a port.
		name = cmp.Or(s.PublicService.Name, s.Installation.Name+"-public")
	}
	if err := s.removeOthers(ctx, name); err != nil || name == "" {
		s.refusals = nil
		return nil, err
	}
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: s.Installation.Namespace, Name: name}}
	if err := s.find(ctx, service); err != nil {
		return nil, err
	}
	if exists(service) && service.Labels[kubestore.InstallationLabel] != s.Installation.ID() && service.Annotations[configuredAnnotation] == "" {
		service.Spec.Ports = nil // These ports are not known to lead to a gateway.
		return service, runtime.Problemf(runtime.ReasonNotOwned, "The Service %s/%s is in the way and is not Warren's", service.Namespace, name)
	}

	if !time.Now().Before(s.retryAt) {
		s.refusals = map[publicPort]*runtime.Problem{}
	}
	ports = slices.DeleteFunc(ports, func(port publicPort) bool { return s.refusals[port] != nil })
	err := s.apply(ctx, service, ports)
	if runtime.ProblemIn(err) == nil {
		return service, err
	}
	// Find out whether the configuration is at fault, or some of the new ports.
	kept := slices.DeleteFunc(slices.Clone(ports), func(port publicPort) bool { return !exposes(service, port) })
	added := slices.DeleteFunc(ports, func(port publicPort) bool { return exposes(service, port) })
	if len(added) == 0 {
		return service, err
	}
	if len(kept)+len(s.PublicService.Spec.Ports) > 0 {
		if err := s.apply(ctx, service, kept); err != nil {
			return service, err
		}
	}
	if s.refusals == nil {
		s.refusals = map[publicPort]*runtime.Problem{}
	}
	_, err = s.add(ctx, service, kept, added)
	// The search takes up to two requests a port.
	s.retryAt = time.Now().Add(max(runtime.RecheckInterval, time.Duration(len(s.refusals))*time.Second))
	return service, err
}

// add adds as many ports as Kubernetes accepts, finding the refused ones by bisection. It returns all
// the ports that the Service has afterwards.
func (s *publicService) add(ctx context.Context, service *corev1.Service, have, ports []publicPort) ([]publicPort, error) {
	all := slices.Concat(have, ports)
	switch err := s.apply(ctx, service, all); {
	case runtime.ProblemIn(err) == nil:
		return all, err
	case len(ports) == 1:
		s.refusals[ports[0]] = runtime.ProblemIn(err)
		return have, nil
	}
	have, err := s.add(ctx, service, have, ports[:len(ports)/2])
	if err != nil {
		return nil, err
	}
	return s.add(ctx, service, have, ports[len(ports)/2:])
}

// apply saves the Service with these ports. It changes service only if that succeeds.
func (s *publicService) apply(ctx context.Context, service *corev1.Service, ports []publicPort) error {
	for {
		next, err := s.renderService(service, ports)
		if err != nil {
			return err
		}
		requested := s.nodePorts.request(next, len(s.PublicService.Spec.Ports))
		if err = s.save(ctx, service, next); err == nil {
			*service = *next
		}
		if err == nil || !s.nodePorts.recordRefusal(err, requested) {
			return err
		}
	}
}

func (s *publicService) removeOthers(ctx context.Context, keep string) error {
	var services corev1.ServiceList
	if err := s.cached.List(ctx, &services, client.InNamespace(s.Installation.Namespace)); err != nil {
		return err
	}
	for _, service := range services.Items {
		if service.Name != keep && service.Annotations[configuredAnnotation] != "" {
			if err := s.delete(ctx, &service); err != nil {
				return err
			}
		}
	}
	return nil
}

// renderService lays the configuration over the live Service as kubectl apply
// would, so that what Kubernetes and cloud controllers have added stays.
func (c *Config) renderService(live *corev1.Service, assigned []publicPort) (*corev1.Service, error) {
	configured := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Labels: with(c.PublicService.Labels, c.Installation.Labels()), Annotations: c.PublicService.Annotations},
		Spec:       c.PublicService.Spec,
	}
	configured.Spec.Ports = nil
	last := []byte(live.Annotations[configuredAnnotation])
	if !json.Valid(last) {
		last = nil
	}
	// The annotation goes into the patch too, so that removing the last configured annotation does not
	// remove the whole map.
	record := string(runtime.Encode(configured))
	configured.Annotations = with(configured.Annotations, map[string]string{configuredAnnotation: record})
	schema, err := strategicpatch.NewPatchMetaFromStruct(live)
	if err != nil {
		return nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(last, runtime.Encode(configured), runtime.Encode(live), schema, true)
	if err != nil {
		return nil, fmt.Errorf("comparing the Service %s with its configuration: %w", live.Name, err)
	}
	service, err := runtime.MergePatch(live, patch)
	if err != nil {
		return nil, fmt.Errorf("configuring the Service %s: %w", live.Name, err)
	}
	service.Spec.Selector = maps.Clone(configured.Spec.Selector)
	service.Spec.Ports = servicePorts(c.PublicService.Spec.Ports, assigned)
	if service.Spec.Type == corev1.ServiceTypeNodePort || service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		for i := range service.Spec.Ports {
			port := &service.Spec.Ports[i]
			port.NodePort = cmp.Or(port.NodePort, findPort(live.Spec.Ports, port.Protocol, port.Port).NodePort)
		}
	}
	return service, nil
}

// servicePorts returns the configured ports, with the API server's defaults, and
// after them the assigned ones.
func servicePorts(configured []corev1.ServicePort, assigned []publicPort) []corev1.ServicePort {
	var ports []corev1.ServicePort
	add := func(port corev1.ServicePort) {
		port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
		port.TargetPort = cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
		port.Name = cmp.Or(port.Name, fmt.Sprintf("%s-%d", strings.ToLower(string(port.Protocol)), port.Port))
		ports = append(ports, port)
	}
	for _, port := range configured {
		add(port)
	}
	for _, port := range slices.SortedFunc(slices.Values(assigned), publicPort.compare) {
		if findPort(ports[:len(configured)], port.protocol, port.number).Port == 0 {
			add(corev1.ServicePort{Port: port.number, Protocol: port.protocol})
		}
	}
	return ports
}

func findPort(ports []corev1.ServicePort, protocol corev1.Protocol, number int32) corev1.ServicePort {
	for i := range ports {
		if ports[i].Port == number && ports[i].Protocol == protocol {
			return ports[i]
		}
	}
	return corev1.ServicePort{}
}

func exposes(service *corev1.Service, port publicPort) bool {
	return findPort(service.Spec.Ports, port.protocol, port.number).TargetPort == intstr.FromInt32(port.number)
}
