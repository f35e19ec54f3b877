package kube

import (
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

var refusedNodePort = regexp.MustCompile(`nodePort: Invalid value: (\d+)(?:.*valid ports is (\d+)-(\d+))?`)

// nodePorts asks that a NodePort Service has each assigned port under its own
// number, which is the one in the RDEAgent's address. Only the API server's
// refusals tell which numbers can be had.
type nodePorts struct {
	low, high int32 // The cluster's range, or zero while it is unknown.
	taken     []int32
}

// ask sets the node ports of those after the first configured, and returns them.
func (n *nodePorts) ask(service *corev1.Service, configured int) (asked []int32) {
	if service.Spec.Type != corev1.ServiceTypeNodePort {
		return nil
	}
	inUse := map[int32]bool{}
	for _, port := range service.Spec.Ports {
		inUse[port.NodePort] = true
	}
	for i := configured; i < len(service.Spec.Ports); i++ {
		port := &service.Spec.Ports[i]
		inRange := n.high == 0 || n.low <= port.Port && port.Port <= n.high
		if inRange && !inUse[port.Port] && !slices.Contains(n.taken, port.Port) {
			port.NodePort, asked = port.Port, append(asked, port.Port)
		}
	}
	return asked
}

// learn tells whether err refuses a port that was asked for, which then is not again.
func (n *nodePorts) learn(err error, asked []int32) bool {
	match := refusedNodePort.FindStringSubmatch(err.Error())
	number := func(i int) int32 {
		parsed, _ := strconv.ParseInt(match[i], 10, 32)
		return int32(parsed)
	}
	if match == nil || !slices.Contains(asked, number(1)) {
		return false
	}
	if n.taken = append(n.taken, number(1)); match[2] != "" {
		n.low, n.high = number(2), number(3)
	}
	return true
}
