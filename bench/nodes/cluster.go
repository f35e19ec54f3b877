//go:build linux

package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// A kubeCluster is an API server with Nodes and annotated Services. Nothing runs
// pods: the bench writes the EndpointSlices.
type kubeCluster struct{ api *kubernetes.Clientset }

// fillKubeCluster leaves the Services with the lowest numbers asleep.
func fillKubeCluster(ctx context.Context, t *harness.Trial, config *rest.Config, services, asleep int) kubeCluster {
	c := kubeCluster{must.Get(kubernetes.NewForConfig(config))(t)}
	// This Service is there once the server can give out addresses.
	t.Eventually(func() error {
		_, err := c.api.CoreV1().Services(harness.Namespace).Get(ctx, "kubernetes", metav1.GetOptions{})
		return err
	})
	must.Do(t, cmp.Or(load.Each(harness.Workers, reporterCount, func(_, n int) error { return c.addNode(ctx, reporterName(n)) })...))
	must.Do(t, cmp.Or(load.Each(harness.Workers, services, func(_, n int) error { return c.addService(ctx, harness.Service(n), n >= asleep) })...))
	return c
}

func (c kubeCluster) addNode(ctx context.Context, name string) error {
	_, err := c.api.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}, metav1.CreateOptions{})
	return err
}

func (c kubeCluster) addService(ctx context.Context, s harness.Service, awake bool) error {
	labels := map[string]string{"app": s.Name()}
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name()},
		Spec: appsv1.DeploymentSpec{Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}},
	}
	var errPods error
	if awake {
		deployment.Spec.Replicas, errPods = new(int32(2)), c.addPods(ctx, s)
	}
	_, errDeployment := c.api.AppsV1().Deployments(harness.Namespace).Create(ctx, deployment, metav1.CreateOptions{})
	_, errService := c.api.CoreV1().Services(harness.Namespace).Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name(), Annotations: map[string]string{
			"scale-to-zero/reference": "deployment/" + s.Name(), "scale-to-zero/scale-down-time": "24h",
		}},
		Spec: corev1.ServiceSpec{
			ClusterIP: s.Frontend().Addr().String(), Selector: labels,
			Ports: []corev1.ServicePort{{Port: harness.ServicePort, TargetPort: intstr.FromInt32(harness.PodPort)}},
		},
	}, metav1.CreateOptions{})
	return errors.Join(errPods, errDeployment, errService)
}

func (c kubeCluster) addPods(ctx context.Context, s harness.Service) error {
	_, err := c.api.DiscoveryV1().EndpointSlices(harness.Namespace).Create(ctx, &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: s.Name(), Labels: map[string]string{discoveryv1.LabelServiceName: s.Name()}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Port: new(int32(harness.PodPort))}},
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{s.Pod(0).Addr().String()}}, {Addresses: []string{s.Pod(1).Addr().String()}}},
	}, metav1.CreateOptions{})
	return err
}

// startPods gives a Service its pods once its Deployment has been scaled up.
func (c kubeCluster) startPods(ctx context.Context, s harness.Service) error {
	if err := rig.Poll(rig.Timeout, func() error {
		deployment, err := c.api.AppsV1().Deployments(harness.Namespace).Get(ctx, s.Name(), metav1.GetOptions{})
		if err == nil && *deployment.Spec.Replicas == 0 {
			err = fmt.Errorf("%s has not been scaled up", s.Name())
		}
		return err
	}); err != nil {
		return err
	}
	return c.addPods(ctx, s)
}
