package services

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/warren-rde/warren/internal/coordination"
)

const (
	// maxServices is how many of a workload's entries one etcd transaction can replace.
	maxServices = 16
	// maxEndpoints keeps one Service from filling the nodes' maps.
	maxEndpoints = 4096
)

// A listing has the entries of one workload's Services, as the service list should have them.
type listing struct {
	// entries have no phase or author yet. There are none if the workload must never sleep.
	entries []*coordination.Service
	serving bool
}

// list describes the Services of a workload, or says what is wrong with one.
func (c *kubeCache) list(ctx context.Context, workload ref, services []corev1.Service) (l listing, _ *problem, _ error) {
	if len(services) > maxServices {
		return l, problemf("TooLarge", "%d Services name %s; the most is %d.", len(services), workload, maxServices), nil
	}
	var headless []*coordination.Service
	never := false
	for i := range services {
		entry, serving, bad, err := c.entry(ctx, workload, &services[i])
		switch {
		case err != nil:
			return listing{}, nil, err
		case bad != nil && len(services) > 1:
			return listing{}, problemf(bad.reason, "Service %s: %s", services[i].Name, bad.message), nil
		case bad != nil:
			return listing{}, bad, nil
		case entry.IP.IsValid():
			l.entries = append(l.entries, entry)
			l.serving = l.serving || serving
		default:
			headless = append(headless, entry)
		}
		never = never || entry.IdleMillis == 0
	}
	if never || len(services) == 0 {
		return listing{}, nil, nil
	}
	if len(l.entries) == 0 {
		return l, problemf("Unwakeable", "Nothing could wake %s: a headless Service has no address while it has no pods. Annotate a Service with a ClusterIP as well.", workload), nil
	}
	// A headless Service has no key of its own, so its pods go in another's entry.
	first := l.entries[0]
	for _, entry := range headless {
		first.IdleMillis = max(first.IdleMillis, entry.IdleMillis)
		first.Backends = mergeBackends(append(first.Backends, entry.Backends...))
		first.Ignore = append(first.Ignore, entry.Ignore...)
	}
	return l, nil, nil
}

func (c *kubeCache) entry(ctx context.Context, workload ref, service *corev1.Service) (_ *coordination.Service, serving bool, _ *problem, _ error) {
	spec, bad := specOf(service)
	if bad != nil {
		return nil, false, bad, nil
	}
	entry := frontends(service)
	entry.Workload, entry.IdleMillis, entry.Ignore = workload.String(), spec.idle.Milliseconds(), spec.ignoredRanges
	if service.Spec.Type == corev1.ServiceTypeExternalName || len(entry.Ports) == 0 || len(entry.Ports) < len(service.Spec.Ports) {
		return nil, false, problemf("Unsupported", "Only a Service with pods of its own, and with TCP and UDP ports and no others, can be watched."), nil
	}

	for _, name := range spec.ignoredServices {
		endpoints, err := c.endpointSlices(ctx, name)
		if err != nil {
			return nil, false, nil, err
		}
		for _, slice := range endpoints {
			for _, ip := range addresses(slice, func(discoveryv1.EndpointConditions) bool { return true }) {
				entry.Ignore = append(entry.Ignore, singleAddress(ip))
			}
		}
	}
	slices.SortFunc(entry.Ignore, netip.Prefix.Compare)
	entry.Ignore = slices.Compact(entry.Ignore)

	endpoints, err := c.endpointSlices(ctx, types.NamespacedName{Namespace: service.Namespace, Name: service.Name})
	entry.Backends, serving = backends(endpoints)
	pairs := len(entry.Ports) * (3 + len(entry.ExternalIPs))
	for _, b := range entry.Backends {
		pairs += len(b.IPs)
	}
	if pairs > maxEndpoints || len(entry.Ignore) > maxIgnored || pairs*len(entry.Ignore) > 4*maxEndpoints {
		bad = problemf("TooLarge", "The Service has %d pairs of an address and a port, and ignores %d sources; the most are %d and %d, and %d for their product.",
			pairs, len(entry.Ignore), maxEndpoints, maxIgnored, 4*maxEndpoints)
	}
	return entry, serving, bad, err
}

// frontends returns an entry with a Service's addresses and ports.
func frontends(service *corev1.Service) *coordination.Service {
	entry := &coordination.Service{Namespace: service.Namespace, Name: service.Name}
	entry.IP, _ = netip.ParseAddr(service.Spec.ClusterIP) // A headless one's is "None".
	if len(service.Spec.ClusterIPs) > 1 {
		entry.SecondIP, _ = netip.ParseAddr(service.Spec.ClusterIPs[1])
	}
	external := slices.Clone(service.Spec.ExternalIPs)
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		// Such a balancer is a proxy: its address is not the nodes' to answer for.
		if ptr.Deref(ingress.IPMode, "") != corev1.LoadBalancerIPModeProxy {
			external = append(external, ingress.IP)
		}
	}
	for _, text := range external {
		if ip, err := netip.ParseAddr(text); err == nil && !slices.Contains(entry.ExternalIPs, ip) {
			entry.ExternalIPs = append(entry.ExternalIPs, ip)
		}
	}
	for _, port := range service.Spec.Ports {
		if port.Protocol != corev1.ProtocolSCTP {
			entry.Ports = append(entry.Ports, coordination.Port{Port: uint16(port.Port), NodePort: uint16(port.NodePort), UDP: port.Protocol == corev1.ProtocolUDP})
		}
	}
	return entry
}

// backends returns the pods that are not terminating, and whether one of them is ready.
func backends(endpoints []discoveryv1.EndpointSlice) (all []coordination.Backends, serving bool) {
	staying := func(c discoveryv1.EndpointConditions) bool { return !ptr.Deref(c.Terminating, false) }
	// Ready is always true with publishNotReadyAddresses, and then so is the Service's routing.
	ready := func(c discoveryv1.EndpointConditions) bool { return staying(c) && ptr.Deref(c.Ready, true) }
	for _, slice := range endpoints {
		serving = serving || len(addresses(slice, ready)) > 0
		for _, port := range slice.Ports {
			if ips := addresses(slice, staying); port.Port != nil && len(ips) > 0 {
				all = append(all, coordination.Backends{Port: uint16(*port.Port), UDP: ptr.Deref(port.Protocol, "") == corev1.ProtocolUDP, IPs: ips})
			}
		}
	}
	return mergeBackends(all), serving
}

func addresses(slice discoveryv1.EndpointSlice, match func(discoveryv1.EndpointConditions) bool) (ips []netip.Addr) {
	for _, endpoint := range slice.Endpoints {
		for _, text := range endpoint.Addresses {
			if ip, err := netip.ParseAddr(text); err == nil && match(endpoint.Conditions) {
				ips = append(ips, ip)
			}
		}
	}
	return ips
}

// mergeBackends returns one item for each port, sorted, so that an entry is rewritten only when it has
// really changed.
func mergeBackends(all []coordination.Backends) (merged []coordination.Backends) {
	for _, b := range all {
		i := slices.IndexFunc(merged, func(other coordination.Backends) bool { return other.Port == b.Port && other.UDP == b.UDP })
		if i < 0 {
			i = len(merged)
			merged = append(merged, coordination.Backends{Port: b.Port, UDP: b.UDP})
		}
		merged[i].IPs = slices.Compact(slices.SortedFunc(slices.Values(append(merged[i].IPs, b.IPs...)), netip.Addr.Compare))
	}
	order := func(b coordination.Backends) int {
		if b.UDP {
			return 1<<16 + int(b.Port)
		}
		return int(b.Port)
	}
	slices.SortFunc(merged, func(a, b coordination.Backends) int { return cmp.Compare(order(a), order(b)) })
	return merged
}
