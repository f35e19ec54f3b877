//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/warren-rde/warren/test/rig"
)

// A kubeCluster is an API server with Nodes and annotated Services. Nothing runs
// pods: the bench writes the EndpointSlices.
type kubeCluster struct {
	kubeconfig string
	api        *kubernetes.Clientset
}

// startKubeCluster leaves the Services with the lowest numbers asleep.
func startKubeCluster(ctx context.Context, r *rig.Rig, services, asleep int) (c *kubeCluster, err error) {
	c = new(kubeCluster)
	if c.kubeconfig, err = runAPIServer(r); err != nil {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	if c.api, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	// This Service is there once the server can give out addresses.
	if err := rig.Poll(rig.Timeout, func() error {
		_, err := c.api.CoreV1().Services(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
		return err
	}); err != nil {
		return nil, err
	}

	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(fleetWorkers)
	for i := range reporterCount {
		workers.Go(func() error { return c.addNode(ctx, reporterName(i)) })
	}
	for s := range service(services) {
		workers.Go(func() error { return c.addService(ctx, s, int(s) >= asleep) })
	}
	return c, workers.Wait()
}

func (c *kubeCluster) addNode(ctx context.Context, name string) error {
	_, err := c.api.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}, metav1.CreateOptions{})
	return err
}

func (c *kubeCluster) addService(ctx context.Context, s service, awake bool) error {
	labels := map[string]string{"app": s.name()}
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: s.name()},
		Spec: appsv1.DeploymentSpec{Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}},
	}
	var errPods error
	if awake {
		deployment.Spec.Replicas, errPods = new(int32(2)), c.addPods(ctx, s)
	}
	_, errDeployment := c.api.AppsV1().Deployments(metav1.NamespaceDefault).Create(ctx, deployment, metav1.CreateOptions{})
	_, errService := c.api.CoreV1().Services(metav1.NamespaceDefault).Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: s.name(), Annotations: map[string]string{
			"scale-to-zero/reference": "deployment/" + s.name(), "scale-to-zero/scale-down-time": "24h",
		}},
		Spec: corev1.ServiceSpec{
			ClusterIP: s.frontend().Addr().String(), Selector: labels,
			Ports: []corev1.ServicePort{{Port: servicePort, TargetPort: intstr.FromInt32(podPort)}},
		},
	}, metav1.CreateOptions{})
	return errors.Join(errPods, errDeployment, errService)
}

func (c *kubeCluster) addPods(ctx context.Context, s service) error {
	_, err := c.api.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Create(ctx, &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: s.name(), Labels: map[string]string{discoveryv1.LabelServiceName: s.name()}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Port: new(int32(podPort))}},
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{s.pod(0).Addr().String()}}, {Addresses: []string{s.pod(1).Addr().String()}}},
	}, metav1.CreateOptions{})
	return err
}

// startPods gives a Service its pods once its Deployment has been scaled up.
func (c *kubeCluster) startPods(ctx context.Context, s service) error {
	if err := rig.Poll(rig.Timeout, func() error {
		deployment, err := c.api.AppsV1().Deployments(metav1.NamespaceDefault).Get(ctx, s.name(), metav1.GetOptions{})
		if err == nil && *deployment.Spec.Replicas == 0 {
			err = fmt.Errorf("%s has not been scaled up", s.name())
		}
		return err
	}); err != nil {
		return err
	}
	return c.addPods(ctx, s)
}
