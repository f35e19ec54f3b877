// Addons gives the cluster of cluster.sh what a real one has beside Kubernetes
// itself: DNS for Services, and load balancers.
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	discoverylisters "k8s.io/client-go/listers/discovery/v1"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the cluster's client configuration")
	dnsAddr := flag.String("dns", "", "the UDP address to serve DNS on")
	var pool netip.Prefix
	flag.TextVar(&pool, "balancers", pool, "the range of load balancers' addresses")
	flag.Parse()
	log.Fatal(run(*kubeconfig, *dnsAddr, pool))
}

func run(kubeconfig, dnsAddr string, pool netip.Prefix) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	conn, err := net.ListenPacket("udp", dnsAddr)
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(context.Background())
	context.AfterFunc(ctx, func() { conn.Close() })
	caches := informers.NewSharedInformerFactory(client, 0)
	v := view{caches.Core().V1().Nodes().Lister(), caches.Core().V1().Services().Lister(), caches.Discovery().V1().EndpointSlices().Lister()}
	caches.Start(ctx.Done())
	caches.WaitForCacheSync(ctx.Done())

	group.Go(func() error { return zone{v}.serve(conn) })
	group.Go(func() error {
		b := balancer{view: v, client: client, pool: pool, addresses: map[string]netip.Addr{}, routes: map[netip.Addr]string{}}
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			if err := b.sync(ctx); err != nil {
				log.Print(err)
			}
		}
		return nil
	})
	return group.Wait()
}

// A view is a cache of the cluster.
type view struct {
	nodes    corelisters.NodeLister
	services corelisters.ServiceLister
	slices   discoverylisters.EndpointSliceLister
}

func (v view) readyEndpoints(s *corev1.Service) []discoveryv1.Endpoint {
	var ready []discoveryv1.Endpoint
	slices, _ := v.slices.EndpointSlices(s.Namespace).List(labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: s.Name})) // A cache does not fail.
	for _, slice := range slices {
		for _, e := range slice.Endpoints {
			if e.Conditions.Ready == nil || *e.Conditions.Ready {
				ready = append(ready, e)
			}
		}
	}
	return ready
}
