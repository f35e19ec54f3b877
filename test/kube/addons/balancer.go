package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
)

// A balancer gives each LoadBalancer Service an address, and routes that to one
// node with a ready endpoint, where kube-proxy does the rest. Clients' addresses
// are kept, and connections break when the route moves.
type balancer struct {
	view
	client kubernetes.Interface
	pool   netip.Prefix

	// Services that are deleted keep their entries, so no address is used twice.
	addresses map[string]netip.Addr // by the Service's UID
	routes    map[netip.Addr]string // to a node's name
}

func (b *balancer) sync(ctx context.Context) error {
	services, err := b.services.List(labels.Everything())
	for _, s := range services {
		if s.Spec.Type == corev1.ServiceTypeLoadBalancer {
			err = errors.Join(err, b.syncService(ctx, s))
		}
	}
	return err
}

func (b *balancer) syncService(ctx context.Context, s *corev1.Service) error {
	ip, known := b.addresses[string(s.UID)]
	if !known {
		for ip = b.pool.Addr(); b.taken(ip); {
			ip = ip.Next()
		}
		if !b.pool.Contains(ip) {
			return fmt.Errorf("no address in %s is left for %s", b.pool, s.Name)
		}
		b.addresses[string(s.UID)], b.routes[ip] = ip, ""
	}
	if len(s.Status.LoadBalancer.Ingress) == 0 {
		s = s.DeepCopy()
		s.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: ip.String()}}
		_, err := b.client.CoreV1().Services(s.Namespace).UpdateStatus(ctx, s, metav1.UpdateOptions{})
		return err
	}

	var nodes []string
	for _, e := range b.readyEndpoints(s) {
		if e.NodeName != nil {
			nodes = append(nodes, *e.NodeName)
		}
	}
	if len(nodes) == 0 || slices.Contains(nodes, b.routes[ip]) {
		return nil
	}
	return b.route(ctx, ip, nodes[0])
}

func (b *balancer) taken(ip netip.Addr) bool {
	_, used := b.routes[ip]
	return used || ip == b.pool.Addr()
}

func (b *balancer) route(ctx context.Context, ip netip.Addr, name string) error {
	node, err := b.nodes.Get(name)
	if err != nil {
		return err
	}
	for _, via := range node.Status.Addresses {
		if via.Type == corev1.NodeInternalIP {
			if out, err := exec.CommandContext(ctx, "ip", "route", "replace", ip.String(), "via", via.Address).CombinedOutput(); err != nil {
				return fmt.Errorf("routing %s to %s: %w: %s", ip, name, err, out)
			}
			b.routes[ip] = name
		}
	}
	return nil
}
