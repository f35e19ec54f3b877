//go:build e2e && linux

package kube

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// The stand-alone installation's namespace and DaemonSet.
const standalone, daemons = "scale-to-zero", "scale-to-zero-controller"

// TestStandAlone follows one installation of deploy/k8s/etcd-coordination.yaml.
func TestStandAlone(t *testing.T) {
	t.Parallel()
	lockNodeDaemons(t)
	c := connect(t)
	if found := c.kubectl(t, "get", "--ignore-not-found", "-o", "name", "namespace/"+standalone); found != "" {
		t.Fatalf("this test would delete what the cluster already has: %s", found)
	}
	text := must.Get(os.ReadFile(source(t, "deploy/k8s/etcd-coordination.yaml")))(t)
	manifest := must.Get(c.rig.WriteFile("standalone.yaml", regexp.MustCompile(`\bwarren:\d[\w.-]*`).ReplaceAll(text, []byte(image("warren:1")))))(t)
	c.kubectl(t, "apply", "-f", manifest)
	t.Cleanup(func() {
		c.logOnFailure(t, standalone)
		c.kubectl(t, "delete", "--ignore-not-found", "-f", manifest)
	})
	s := c.newAppNamespace(t)
	c.readyPods(t, standalone, "app=etcd-coordination", 3)
	c.readyPods(t, standalone, "app="+daemons, len(s.nodes))

	web := s.deploy(t, app{name: "web", kind: "Deployment", replicas: 1, slow: true})
	step(t, "use", func(t *testing.T) {
		runConcurrently(t, s, map[string]func(*testing.T, *appNamespace){
			"outside": outsideClient, "query": queryAndHost, "direct": directTraffic, "autoscaler": besideAnAutoscaler, "unprivileged": unprivileged,
			"crowd": func(t *testing.T, _ *appNamespace) {
				web.staysAwake(t, client2, web.refusedCallArgs())
				concurrentWake(t, web)
			},
		})
	})
	step(t, "keys and logs", func(t *testing.T) { keysAndLogs(t, web) })
	step(t, "restarts", func(t *testing.T) { restarts(t, web) })
	step(t, "one node", func(t *testing.T) { oneNode(t, web) })
	step(t, "many again", func(t *testing.T) {
		c.kubectl(t, "apply", "-f", manifest)
		c.kubectl(t, "rollout", "status", "-n", standalone, "daemonset/"+daemons)
		web.expectWakeByCall(t, client2, web.address("80"))
	})
	step(t, "uninstall", func(t *testing.T) {
		web.awaitAsleep(t)
		c.kubectl(t, "delete", "--ignore-not-found", "-f", manifest)
		c.run(t, c.command("warrend", "wake-services"))
		web.awaitReplicas(t, 1)
	})
}

// underIPTables wakes an app while kube-proxy is in its other mode.
func underIPTables(t *testing.T, s *appNamespace) {
	if os.Getenv("CLUSTER_DIR") == "" {
		t.Skip("this cluster's kube-proxy is not the tests' to restart")
	}
	proxy := func(mode string) {
		s.run(t, rig.Command{Program: source(t, "test/kube/cluster.sh"), Args: []string{"proxy", mode}})
	}
	web := s.deploy(t, app{name: "web", kind: "Deployment", replicas: 1, slow: true})
	web.annotate(t)
	proxy("iptables")
	defer proxy("nftables")
	must.Do(t, mentions(string(must.Get(os.ReadFile(os.Getenv("CLUSTER_DIR")+"/logs/node1-kube-proxy.log"))(t)), "Using iptables Proxier"))
	concurrentWake(t, web)
	web.expectWakeByCall(t, hostClient, web.address("80"))
}

// concurrentWake wakes an app with 200 connections at once, from both nodes.
func concurrentWake(t *testing.T, a *app) {
	a.expectWake(t, 200, func() []string {
		var calling sync.WaitGroup
		var answers [2][]string
		for i, client := range []string{client1, client2} {
			calling.Go(func() {
				out, err := a.rig.Output(a.command("kubectl", "exec", "-n", a.namespace, client, "--", "/peer", "call", "-n", "100", a.address("80")))
				answers[i] = strings.Fields(out)
				if err != nil {
					t.Error(err)
				}
			})
		}
		calling.Wait()
		return slices.Concat(answers[:]...)
	})
}

// The tests run outside the cluster, so only a NIC's hook sees their packets.
func outsideClient(t *testing.T, s *appNamespace) {
	a := s.deploy(t, app{name: "outside", kind: "Deployment", replicas: 1, serviceType: corev1.ServiceTypeLoadBalancer})
	eventually(t, "its load balancer", func() error {
		a.service = a.readService(t)
		return equal("the number of addresses", len(a.service.Status.LoadBalancer.Ingress), 1)
	})
	a.annotate(t)
	client := &http.Client{Timeout: clusterTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	for _, address := range []string{
		net.JoinHostPort(s.nodes[1].Status.Addresses[0].Address, fmt.Sprint(a.service.Spec.Ports[0].NodePort)),
		a.service.Status.LoadBalancer.Ingress[0].IP,
	} {
		a.expectWake(t, 1, func() []string {
			return []string{must.Get(fetch(t.Context(), client, "http://"+address, "", http.StatusOK))(t)}
		})
	}
	must.Do(t, mentions(s.daemonLogs(t), "interface=eth0 hook=xdp"))
}

func queryAndHost(t *testing.T, s *appNamespace) {
	a := s.deploy(t, app{name: "query", kind: "StatefulSet", replicas: 2})
	a.annotate(t)
	a.expectWakeByCall(t, client2, "-network", "udp", a.address("53"))
	a.expectWakeByCall(t, hostClient, a.address("80"))
}

// One client's calls straight to the pod keep it awake. A second client's calls must be ignored,
// and continue until the pod is gone.
func directTraffic(t *testing.T, s *appNamespace) {
	a := s.deploy(t, app{name: "direct", kind: "Deployment", replicas: 1})
	pod := net.JoinHostPort(s.pods(t, s.namespace, "app=direct")[0].Status.PodIP, "8080")
	ignored := must.Get(s.core().Pods(s.namespace).Get(t.Context(), client1, metav1.GetOptions{}))(t).Status.PodIP
	calls := must.Get(s.rig.Start(s.command("kubectl", "exec", "-n", s.namespace, client1, "--", "/peer", "call", "-n", "200", "-gap", "1s", pod)))(t)
	defer calls.Kill()
	must.Do(t, calls.WaitLog("direct"))
	a.staysAwake(t, hostClient, []string{pod}, "scale-to-zero/ignore-sources="+ignored)
	a.awaitAsleep(t)
	must.Do(t, calls.Alive())
}

func besideAnAutoscaler(t *testing.T, s *appNamespace) {
	a := s.deploy(t, app{name: "scaled", kind: "Deployment", replicas: 1})
	s.kubectl(t, "autoscale", "-n", s.namespace, "deployment", a.name, "--min", "2", "--max", "4")
	a.replicas = 2
	a.awaitReplicas(t, 2)
	a.annotate(t)
	a.awaitAsleep(t)
	eventually(t, "the autoscaler to stand aside", func() error {
		return mentions(s.kubectl(t, "get", "-n", s.namespace, "hpa", a.name, "-o", "jsonpath={.status.conditions}"), "ScalingDisabled")
	})
	a.expectWakeByCall(t, client1, a.address("80"))
}

func unprivileged(t *testing.T, s *appNamespace) {
	s.apply(t, s.namespace, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: unprivileged}, spec: {restartPolicy: Never, containers: [{name: node, image: %q, %s,
  args: [node, --etcd-endpoints=localhost:1], securityContext: {runAsUser: 0, capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW]}}}]}}`, image("warren:1"), cpuRequest))
	eventually(t, "it to fail", func() error {
		return equal("its phase", must.Get(s.core().Pods(s.namespace).Get(t.Context(), "unprivileged", metav1.GetOptions{}))(t).Status.Phase, corev1.PodFailed)
	})
	must.Do(t, mentions(s.kubectl(t, "logs", "-n", s.namespace, "unprivileged"), "lacks CAP_BPF (to load programs), CAP_PERFMON (for programs that parse packets); "))
}

func (c *cluster) daemonLogs(t *testing.T) string {
	return c.kubectl(t, "logs", "-n", standalone, "-l", "app="+daemons, "--tail", "-1")
}

// etcdKeys runs etcdctl as docs/guides/scale-to-zero.md has it, and returns each key's value.
func etcdKeys(t *testing.T, c *cluster) map[string]map[string]any {
	secret := must.Get(c.core().Secrets(standalone).Get(t.Context(), "scale-to-zero-etcd", metav1.GetOptions{}))(t)
	args := []string{"get", "/scale-to-zero", "--prefix", "--endpoints", "https://localhost:2379", "--command-timeout", clusterTimeout.String(), "--dial-timeout", clusterTimeout.String()}
	for flag, name := range map[string]string{"--cacert": "ca.crt", "--cert": "tls.crt", "--key": "tls.key"} {
		args = append(args, flag, must.Get(c.rig.WriteFile("etcd-"+name, secret.Data[name]))(t))
	}
	forward := must.Get(c.rig.Start(c.command("kubectl", "port-forward", "-n", standalone, "etcd-coordination-0", "2379")))(t)
	defer forward.Kill()
	must.Do(t, forward.WaitLog("Forwarding from 127.0.0.1:"))

	keys := map[string]map[string]any{}
	for pair := range slices.Chunk(strings.Split(strings.TrimSpace(c.run(t, rig.Command{Program: "etcdctl", Args: args})), "\n"), 2) {
		var value map[string]any
		must.Do(t, json.Unmarshal([]byte(pair[1]), &value))
		keys[strings.TrimPrefix(pair[0], "/scale-to-zero/")] = value
	}
	return keys
}

func keysAndLogs(t *testing.T, a *app) {
	a.awaitAsleep(t)
	ip := a.service.Spec.ClusterIP
	entry := fmt.Sprint("service-list/", binary.BigEndian.Uint32(netip.MustParseAddr(ip).AsSlice()))
	keys := etcdKeys(t, a.cluster)
	for key, fields := range map[string][]string{
		"leader": {"node_id", "elected_at", "lease_id"}, "nodes/" + a.nodes[0].Name: {"node_id"}, "nodes/" + a.nodes[1].Name: {"node_id"},
		"services/" + ip: {"service_data", "last_updated", "node_id"}, entry: {"ip", "replica_count", "last_updated", "node_id"},
	} {
		for _, field := range fields {
			if keys[key][field] == nil {
				t.Errorf("%s has no %s: %v", key, field, keys)
			}
		}
	}
	must.Do(t, mentions(fmt.Sprint(keys["services/"+ip]), "last_packet_time"))
	must.Do(t, equal("the entry", fmt.Sprintln(keys[entry]["ip"], keys[entry]["replica_count"]), ip+" 0\n"))
	must.Do(t, mentions(a.daemonLogs(t), "Became leader", "Pushed to etcd", "Pulled from etcd"))
}

// restarts replaces each daemon, the leader among them, and then etcd and its data.
func restarts(t *testing.T, a *app) {
	asleep := a.awaitAsleep(t)
	a.kubectl(t, "delete", "pods", "-n", standalone, "-l", "app="+daemons)
	a.readyPods(t, standalone, "app="+daemons, len(a.nodes))
	eventually(t, "a new leader", func() error { return mentions(a.daemonLogs(t), "Became leader") })
	must.Do(t, equal("its generation", a.awaitAsleep(t), asleep))
	a.expectWakeByCall(t, client2, a.address("80"))

	a.awaitAsleep(t)
	a.kubectl(t, "scale", "-n", standalone, "statefulset/etcd-coordination", "--replicas", "0")
	eventually(t, "the daemons to miss etcd", func() error { return mentions(a.daemonLogs(t), "coordination error") })
	a.kubectl(t, "delete", "persistentvolumeclaims", "-n", standalone, "--all")
	a.kubectl(t, "scale", "-n", standalone, "statefulset/etcd-coordination", "--replicas", "3")
	a.expectWakeByCall(t, client2, a.address("80")) // It is held until etcd is back.
}

// oneNode goes back to a single daemon, as docs/guides/scale-to-zero.md has it.
func oneNode(t *testing.T, a *app) {
	a.awaitAsleep(t)
	a.kubectl(t, "set", "env", "-n", standalone, "daemonset/"+daemons, "USE_ETCD_COORDINATION=false")
	a.kubectl(t, "rollout", "status", "-n", standalone, "daemonset/"+daemons)
	a.kubectl(t, "delete", "-n", standalone, "statefulset", "etcd-coordination")
	a.expectWakeByCall(t, client2, a.address("80"))
	a.awaitBlocked(t, "SeveralNodes")

	for _, node := range a.nodes[1:] {
		a.kubectl(t, "label", "node", node.Name, "scale-to-zero/exempt=true")
		t.Cleanup(func() { a.kubectl(t, "label", "node", node.Name, "scale-to-zero/exempt-") })
	}
	a.expectWakeByCall(t, client1, a.address("80"))
	a.awaitAsleep(t)
}

// chartScalesServices needs the chart's node daemons, and returns an app that is asleep.
func chartScalesServices(t *testing.T, s *site, apps *appNamespace) *app {
	describe := func(want ...string) {
		t.Helper()
		eventually(t, "the description", func() error {
			out, err := s.cli.Output("describe", "service/api", "-n", apps.namespace)
			if err != nil {
				return err
			}
			return mentions(strings.Join(strings.Fields(out), " "), want...)
		})
	}
	a := apps.deploy(t, app{name: "api", kind: "Deployment", replicas: 2})
	describe("State: unwatched", "Annotate it")
	a.staysAwake(t, client2, a.refusedCallArgs())
	describe("Seen by: " + apps.nodes[1].Name)
	a.expectWakeByCall(t, client2, a.address("80"))
	describe("State: asleep", "Last activity: 20")

	// The first node loses its daemon, and stays Ready.
	place := func(selector string) {
		s.kubectl(t, "patch", "-n", releaseNamespace, "daemonset", release+"-node", "--type", "merge", "-p", `{"spec": {"template": {"spec": {"nodeSelector": `+selector+`}}}}`)
		s.kubectl(t, "rollout", "status", "-n", releaseNamespace, "daemonset", release+"-node")
	}
	place(`{"kubernetes.io/hostname": "` + apps.nodes[1].Labels["kubernetes.io/hostname"] + `"}`)
	s.componentPods(t, "node", 1)
	a.expectWakeByCall(t, client2, a.address("80"))
	describe("State: awake", "Sleep blocked: NodeSilent: The daemon of the node "+apps.nodes[0].Name)
	place("null")
	a.awaitAsleep(t)
	return a
}
