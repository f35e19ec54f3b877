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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/internal/backoff"
)

const (
	defaultSurveyInterval = 10 * time.Second
	probeTimeout          = time.Second
)

// A network is what the pods' NetworkPolicies depend on.
type network struct {
	apiServers []netip.Prefix
	// reached says that the last probe got past a NetworkPolicy.
	reached bool
	// problem is why pods are not isolated. Until settled, its absence means nothing.
	problem *problem
	settled bool
}

// survey looks at the cluster again. last is nil the first time.
func (w *workspaces) survey(ctx context.Context, last *network) *network {
	servers, err := w.apiServers(ctx)
	n := &network{apiServers: servers, reached: w.CheckIsolation && w.reachesClosedPort(ctx)}
	if err != nil && last != nil {
		n.apiServers = last.apiServers
	}
	// A plugin takes a moment to cover a new pod, so one probe proves nothing.
	n.settled = !n.reached || last != nil
	switch {
	case n.reached && last != nil && last.reached:
		n.problem = problemf("NetworkPolicyNotEnforced", "The cluster does not enforce NetworkPolicies, so this pod can reach other pods, the Kubernetes API "+
			"and the cloud's metadata service; use a network plugin that enforces them")
	case refused(err):
		n.problem = problemf("APIServersUnknown", "The pod may reach the Kubernetes API if that has a public address, because Warren cannot read its endpoints: %v", err)
	}
	return n
}

// followNetwork has every RDEAgent reconciled when a survey differs from the last.
func (w *workspaces) followNetwork(ctx context.Context, q queue) {
	for backoff.Sleep(ctx, cmp.Or(w.surveyInterval, defaultSurveyInterval)) {
		last := w.network.Load()
		next := w.survey(ctx, last)
		agents := rdeAgentList()
		if reflect.DeepEqual(next, last) || w.cached.List(ctx, agents) != nil {
			continue
		}
		w.network.Store(next)
		for _, agent := range agents.Items {
			q.Add(request(agent.GetNamespace(), agent.GetName()))
		}
	}
}

// apiServers returns the addresses of the Kubernetes API. With an error, it has only the one in use.
func (w *workspaces) apiServers(ctx context.Context) (servers []netip.Prefix, _ error) {
	ctx, cancel := context.WithTimeout(ctx, recheck)
	defer cancel()
	var slice discoveryv1.EndpointSlice
	err := w.api.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}, &slice)
	var addresses []string
	if u, err := url.Parse(w.REST.Host); err == nil {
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

// reachesClosedPort tries two gateways, so that one on each kind of node may show a gap.
func (w *workspaces) reachesClosedPort(ctx context.Context) bool {
	addresses := slices.SortedFunc(slices.Values(w.MeshAddresses()), netip.AddrPort.Compare)
	return slices.ContainsFunc(addresses[:min(len(addresses), 2)], func(address netip.AddrPort) bool {
		conn, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "tcp", address.String())
		return err == nil && conn.Close() == nil
	})
}
