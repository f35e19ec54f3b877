//go:build e2e

package deploy

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/controlplane/sleep/services"
	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// The stand-alone file is not generated, so only this keeps it in step with the chart.
func TestDaemonsAreAlike(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(standalone)
	if err != nil {
		t.Fatal(err)
	}
	alone, charted := parse(t, string(text)), variants["tuned nodes"].render(t)
	essentials := func(name string, all objects) []any {
		spec := find[appsv1.DaemonSet](t, all, "DaemonSet", name).Spec
		pod, c := spec.Template.Spec, spec.Template.Spec.Containers[0]
		return []any{
			spec.UpdateStrategy, pod.HostNetwork, pod.DNSPolicy, pod.NodeSelector, pod.Tolerations, pod.Affinity, pod.SecurityContext, pod.Volumes[0],
			c.Image, c.Command, c.SecurityContext.Capabilities, c.SecurityContext.ReadOnlyRootFilesystem, c.SecurityContext.AllowPrivilegeEscalation,
			c.Env[0], c.VolumeMounts[0], c.ReadinessProbe, c.LivenessProbe,
		}
	}
	if diff := cmp.Diff(essentials("warren-node", charted), essentials("scale-to-zero-controller", alone)); diff != "" {
		t.Error(diff)
	}
	if got, want := find[appsv1.StatefulSet](t, alone, "StatefulSet", "etcd-coordination").Spec.Template.Spec.Containers[0].Image,
		charted.pods(t)["etcd"].Spec.Containers[0].Image; got != want {
		t.Errorf("etcd has the image %s, want %s", got, want)
	}
}

func TestNodeValues(t *testing.T) {
	t.Parallel()
	for variant, want := range map[string]string{
		"defaults":    "",
		"nodes":       "--scale-services --keep-awake=false --wake-services 127.0.0.1:9902 everyone",
		"tuned nodes": "--scale-services --keep-awake=true --wake-services 0.0.0.0:9910 10.0.0.0/24 fd00::/8",
	} {
		all := variants[variant].render(t)
		pods := all.pods(t)
		got := slices.DeleteFunc(slices.Concat(pods["controlplane"].Spec.Containers[0].Args, pods["cleanup"].Spec.Containers[0].Args), func(arg string) bool {
			return !strings.HasSuffix(arg, "-services") && !strings.HasPrefix(arg, "--keep-awake")
		})
		if node := pods["node"]; node != nil {
			got = append(got, flagOf(node, "--admin-bind")+":"+flagOf(node, "--admin-port"))
		}
		policy := find[networkingv1.NetworkPolicy](t, all, "NetworkPolicy", "warren-etcd")
		if admits(policy, nil, 2379) {
			got = append(got, "everyone")
		}
		for _, rule := range policy.Spec.Ingress {
			for _, peer := range rule.From {
				if peer.IPBlock != nil {
					got = append(got, peer.IPBlock.CIDR)
				}
			}
		}
		if !slices.Equal(got, strings.Fields(want)) || admits(policy, nil, 2380) {
			t.Errorf("%s: got %v, want [%s] and port 2380 closed", variant, got, want)
		}
	}
}

func (s server) testRightsForServices(t *testing.T) {
	s.restrictedNamespace(t, "shop")
	s.restrictedNamespace(t, "scaling")
	s.run(t, shop, "kubectl", "create", "--filename", "-")
	// This includes the hook's account.
	manifests, err := install{"scaling", "scaling", `{node: {enabled: true}, workspaces: {namespaces: [shop]}}`}.template()
	if err != nil {
		t.Fatal(err)
	}
	s.run(t, manifests, "kubectl", "create", "--filename", "-")
	const account = "system:serviceaccount:scaling:scaling-"
	s.testScaler(t, account+"controlplane", account+"cleanup", []string{"shop"})
}

// testScaler runs the real scaler under one account until it has made each of its writes to the
// objects of shop. The other account then wakes them.
func (s server) testScaler(t *testing.T, scalerAccount, wakerAccount string, namespaces []string) {
	await := func(kinds, fields, want string) {
		t.Helper()
		rigtest.Eventually(t, func() error {
			if got := s.run(t, "", "kubectl", "get", kinds, "--namespace=shop", "--output=jsonpath={.items[*]"+fields+"}"); got != want {
				return fmt.Errorf("%s have %s %q, want %q", kinds, fields, got, want)
			}
			return nil
		})
	}
	const workloads, mark = "deployments,statefulsets", ".metadata.annotations.scale-to-zero/previous-replicas"
	for service, reference := range map[string]string{"web": "deployment/web", "db": "statefulset/db"} {
		s.run(t, "", "kubectl", "annotate", "--namespace=shop", "service", service, "scale-to-zero/reference="+reference, "scale-to-zero/scale-down-time=1")
	}

	etcd, logger := etcdtest.New(t), slog.New(slog.NewTextHandler(t.Output(), nil))
	scaler, err := services.New(services.Config{
		REST: s.as(scalerAccount), Etcd: etcd, Name: "a", WakeTimeout: time.Minute, Logger: logger, Registerer: prometheus.NewRegistry(),
	})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	var scaling sync.WaitGroup
	defer scaling.Wait()
	defer stop()
	scaling.Go(func() {
		election.Run(ctx, etcd, "a", logger, func(ctx context.Context, term election.Term) {
			logger.Info("the term has ended", "error", scaler.Lead(ctx, term, namespaces))
		})
	})

	await("services", ".status.conditions[*].reason", "NodeSilent NodeSilent")
	await("events", ".reason", "NodeSilent NodeSilent")
	// This node agrees to everything.
	heartbeat := coordination.Encode(&coordination.Heartbeat{NodeID: "a", Agreed: math.MaxInt64})
	if _, err := etcd.Put(ctx, coordination.Prefix+"nodes/a", heartbeat); err != nil {
		t.Fatal(err)
	}
	await(workloads, ".spec.replicas", "0 0")
	await(workloads, mark, "3 2")
	await("services", ".status.conditions[*].reason", "")
	stop()
	scaling.Wait()

	if err := services.WakeAll(t.Context(), s.as(wakerAccount), namespaces, logger); err != nil {
		t.Fatal(err)
	}
	await(workloads, ".spec.replicas", "3 2")
	await(workloads, mark, "")
}

func TestNodesGetNoneOfTheControlPlanesCredentials(t *testing.T) {
	t.Parallel()
	for variant, want := range map[string]string{"nodes": "warren-etcd-node", "nodes on own etcd": "etcd-ca node-client node-user"} {
		pod := find[appsv1.DaemonSet](t, variants[variant].render(t), "DaemonSet", "warren-node").Spec.Template.Spec
		var secrets []string
		for _, volume := range pod.Volumes[1:] {
			secrets = append(secrets, volume.Secret.SecretName)
		}
		if got := strings.Join(secrets, " "); got != want {
			t.Errorf("%s: the daemon mounts %s, want %s", variant, got, want)
		}
	}
	control := variants["nodes on own etcd"].render(t).pods(t)["controlplane"]
	if got := flagOf(control, "--reserved-secrets") + " " + flagOf(control, "--allow-egress"); got != "etcd-client,etcd-user,node-client,node-user 10.20.0.0/16" {
		t.Errorf("the control plane is given %s", got)
	}
}
