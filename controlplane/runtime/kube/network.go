package kube

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/internal/backoff"
)

const (
	defaultNetworkInterval = 10 * time.Second
	probeTimeout           = time.Second
)

// network is what the operator has found out about the cluster's network.
type network struct {
	apiServers []netip.Prefix
	// reached says that the last probe got past a NetworkPolicy.
	reached bool
	// notIsolated says why pods are not isolated. A nil value means nothing until settled is true.
	notIsolated *runtime.Problem
	settled     bool
}

// checkNetwork finds the API servers and probes whether NetworkPolicies are enforced. last is nil the
// first time.
func (o *operator) checkNetwork(ctx context.Context, last *network) *network {
	servers, err := o.apiServers(ctx)
	n := &network{apiServers: servers, reached: o.CheckIsolation && o.reachesClosedPort(ctx)}
	if err != nil && last != nil {
		n.apiServers = last.apiServers
	}
	// A plugin takes a moment to cover a new pod, so one probe proves nothing.
	n.settled = !n.reached || last != nil
	switch {
	case n.reached && last != nil && last.reached:
		n.notIsolated = runtime.Problemf("NetworkPolicyNotEnforced", "The cluster does not enforce NetworkPolicies, so this pod can reach other pods, the Kubernetes API "+
			"and the cloud's metadata service; use a network plugin that enforces them")
	case refused(err):
		n.notIsolated = runtime.Problemf("APIServersUnknown", "The pod may reach the Kubernetes API if that has a public address, because Warren cannot read its endpoints: %v", err)
	}
	return n
}

// followNetwork repeats checkNetwork, and calls changed for every RDEAgent when the result differs
// from the last.
func (o *operator) followNetwork(ctx context.Context, changed func(types.NamespacedName)) {
	for backoff.Sleep(ctx, cmp.Or(o.networkInterval, defaultNetworkInterval)) {
		last := o.network.Load()
		next := o.checkNetwork(ctx, last)
		agents := rdeAgentList()
		if reflect.DeepEqual(next, last) || o.cached.List(ctx, agents) != nil {
			continue
		}
		o.network.Store(next)
		for _, agent := range agents.Items {
			changed(client.ObjectKeyFromObject(&agent))
		}
	}
}

// apiServers returns the addresses of the Kubernetes API. With an error, it has only the one in use.
func (o *operator) apiServers(ctx context.Context) (servers []netip.Prefix, _ error) {
	ctx, cancel := context.WithTimeout(ctx, runtime.RecheckInterval)
	defer cancel()
	var slice discoveryv1.EndpointSlice
	err := o.api.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}, &slice)
	var addresses []string
	if u, err := url.Parse(o.Installation.REST.Host); err == nil {
		addresses = append(addresses, u.Hostname())
	}
	for _, endpoint := range slice.Endpoints {
		addresses = append(addresses, endpoint.Addresses...)
	}
	for _, text := range addresses {
		if ip, err := netip.ParseAddr(text); err == nil {
			servers = append(servers, netip.PrefixFrom(ip, ip.BitLen()))
		}
	}
	slices.SortFunc(servers, netip.Prefix.Compare)
	return slices.Compact(servers), client.IgnoreNotFound(err)
}

// reachesClosedPort reports whether a gateway's mesh port answers. It tries two gateways, because a
// policy may be enforced on only some nodes.
func (o *operator) reachesClosedPort(ctx context.Context) bool {
	addresses := slices.SortedFunc(slices.Values(o.MeshAddresses()), netip.AddrPort.Compare)
	return slices.ContainsFunc(addresses[:min(len(addresses), 2)], func(address netip.AddrPort) bool {
		conn, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "tcp", address.String())
		return err == nil && conn.Close() == nil
	})
}
