//go:build e2e && linux

package kube

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warren-rde/warren/internal/must"
)

// isolation checks that the NetworkPolicies keep a workspace from Warren's inner
// ports and from its neighbour.
func isolation(t *testing.T, s *site) {
	pair := s.declareMany(t, s.namespace(t, "isolation", "baseline"), "isolated", 2, sshAndFiles+smallContainer)
	for _, w := range pair {
		w.serves(t)
	}
	pair[1].shell(t, "httpd -p 3002 -h files")

	// What is closed, by the node on which it is. That node can always reach it.
	closed := map[string][]string{}
	neighbour := pair[1].pod(t)
	closed[neighbour.Spec.NodeName] = []string{neighbour.Status.PodIP + " 3002"}
	for _, pod := range s.pods(t, home, "") {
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
}
