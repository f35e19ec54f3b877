//go:build e2e && linux

package monitoring

import (
	"fmt"
	"net"
	"os"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

const nodeName, serviceName, servicePort = "node1", "shop", 8080

func (s *site) addNode(name string) {
	must.Get(s.kube.CoreV1().Nodes().Create(s.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}, metav1.CreateOptions{}))(s.T)
}

// addService makes the Node, and an annotated Service whose Deployment is at zero.
func (s *site) addService() (clusterIP string) {
	ctx, create, labels := s.Context(), metav1.CreateOptions{}, map[string]string{"app": serviceName}
	s.addNode(nodeName)
	must.Get(s.kube.AppsV1().Deployments("default").Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: serviceName},
		Spec: appsv1.DeploymentSpec{Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}},
	}, create))(s.T)
	return must.Get(s.kube.CoreV1().Services("default").Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: serviceName, Annotations: map[string]string{
			"scale-to-zero/reference": "deployment/" + serviceName, "scale-to-zero/scale-down-time": "1h",
		}},
		Spec: corev1.ServiceSpec{Selector: labels, Ports: []corev1.ServicePort{{Port: servicePort}}},
	}, create))(s.T).Spec.ClusterIP
}

// wakeService has the daemon hold one pod's connection until another pod serves it.
// The test plays the kubelet and kube-proxy.
func (s *site) wakeService(p *prometheus, clusterIP string) {
	client, server := must.Get(s.lab.AddHost())(s.T), must.Get(s.lab.AddHost())(s.T)
	run := func(host rig.Host, input, line string) {
		words := strings.Fields(line)
		must.Get(s.rig.Output(rig.Command{Host: host, Program: words[0], Args: words[1:], Stdin: input}))(s.T)
	}
	must.Do(s.T, os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o600))
	run(client.Host, "", "ip route add "+clusterIP+" via "+s.lab.IP())
	run(rig.Host{}, "", "ip route add "+clusterIP+" via "+server.IP)
	must.Do(s.T, s.servers["node"][0].WaitLog("watching an interface", client.Port()))
	p.await(`warren_node_services == 1 and on (job) rate(warren_service_scaler_asleep_seconds_total[1m]) > 0`)

	connected := make(chan error, 1)
	go func() {
		conn, err := client.DialContext(s.Context(), "tcp", net.JoinHostPort(clusterIP, fmt.Sprint(servicePort)))
		if err == nil {
			err = conn.Close()
		}
		connected <- err
	}()
	p.awaitShown(`warren_node_held_bytes > 0 and on (job) warren_service_scaler_workloads{phase="waking"} == 1`)

	listener := must.Get(server.Listen(fmt.Sprint(server.IP, ":", servicePort)))(s.T)
	defer listener.Close()
	run(rig.Host{}, fmt.Sprintf(`table ip proxy {
		chain arriving { type nat hook prerouting priority -100; ip daddr %s dnat to %s; }
		chain own { type nat hook output priority -100; ip daddr %[1]s dnat to %[2]s; }
		chain leaving { type nat hook postrouting priority 100; ct status dnat masquerade; }
	}`+"\n", clusterIP, server.IP), "nft -f -")
	defer run(rig.Host{}, "", "nft delete table ip proxy") // With -count, the next run has this namespace.
	must.Get(s.kube.DiscoveryV1().EndpointSlices("default").Create(s.Context(), &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: serviceName, Labels: map[string]string{discoveryv1.LabelServiceName: serviceName}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Port: new(int32(servicePort))}},
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{server.IP}}},
	}, metav1.CreateOptions{}))(s.T)
	must.Do(s.T, <-connected)
	// Only the leader counts the wake, and is about to be stopped.
	p.await(`warren_service_scaler_wake_seconds_count{JOB} > 0`)
}
