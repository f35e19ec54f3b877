//go:build e2e && linux

package kube

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/test/must"
)

// isolation checks that the NetworkPolicies keep a workspace from Warren's inner
// ports and from its neighbour.
func isolation(t *testing.T, s *site) {
	pair := s.declareMany(t, s.namespace(t, "isolation", "baseline"), "isolated", 2, sshAndFiles+smallContainer+homeVolume)
	for _, w := range pair {
		w.awaitServing(t)
	}
	pair[1].shell(t, "httpd -p 3002 -h files")

	// These are the closed addresses, by the node that hosts them. That node can always reach them.
	closed := map[string][]string{}
	neighbour := pair[1].pod(t)
	closed[neighbour.Spec.NodeName] = []string{neighbour.Status.PodIP + " 3002"}
	for _, pod := range s.pods(t, releaseNamespace, "") {
		for _, port := range pod.Spec.Containers[0].Ports {
			address := fmt.Sprint(pod.Status.PodIP, " ", port.ContainerPort)
			if port.Name == "http" || port.Name == "https" {
				pair[0].shell(t, "nc -w 30 "+address+" -e true")
			} else {
				closed[pod.Spec.NodeName] = append(closed[pod.Spec.NodeName], address)
			}
		}
	}

	helpers := s.namespace(t, "nodes", "privileged")
	for node, addresses := range closed {
		list := "'" + strings.Join(addresses, "' '") + "'"
		s.onNode(t, helpers, node, "for address in "+list+"; do nc -w 30 $address -e true; done")
		eventually(t, "the policies on "+node, func() error {
			return equal("what the workspace reaches", pair[0].shell(t, "for address in "+list+"; do nc -w 3 $address -e true && echo $address & done; wait"), "")
		})
	}
	must.Do(t, mentions(fmt.Sprint(closed), " 2379", " 2380", " 18000", " 15443", " 9901"))
	egress(t, pair[0])
}

// egress checks where a workspace can connect. Pods of the test's own stand in for a company's
// servers. No other address is dialled but the cluster's API.
func egress(t *testing.T, w workspace) {
	server := func(namespace string) string {
		w.apply(t, namespace, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: server, labels: {role: server}}, spec: {containers: [{name: peer, image: %q, args: [serve], %s}]}}`,
			image("peer:1"), cpuRequest))
		return w.readyPods(t, namespace, "role=server", 1)[0].Status.PodIP
	}
	near, far := server(w.namespace), server(w.site.namespace(t, "company", "baseline"))
	api := must.Get(w.core().Services("default").Get(t.Context(), "kubernetes", metav1.GetOptions{}))(t).Spec.ClusterIP
	gateway := release + "." + releaseNamespace + ".svc"
	reaches := func(want ...string) {
		t.Helper()
		eventually(t, "the policy", func() error {
			script := fmt.Sprintf(`for address in '%s 8080' '%s 8080' '%s 443' '%s 443'; do nc -w 3 $address -e true && echo ${address%% *}; done; true`, near, far, api, gateway)
			return equal("what the workspace reaches", w.shell(t, script), strings.Join(want, "\n"))
		})
	}
	reaches(near, gateway)

	pod := w.pod(t)
	w.patch(t, "add", "/spec/podTemplate/metadata", `{"annotations": {"frp.byai.io/allow-egress": "10.0.0.0/8"}}`)
	w.nextPod(t, pod)
	w.awaitServing(t)
	reaches(near, far, gateway)
	must.Do(t, equal("the condition Isolated", w.status(t).Condition("Isolated").Reason, ""))
}
