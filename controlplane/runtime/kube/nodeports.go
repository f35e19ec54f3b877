package kube

import (
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

var refusedNodePort = regexp.MustCompile(`nodePort: Invalid value: (\d+)(?:.*valid ports is (\d+)-(\d+))?`)

// nodePorts tries to give each assigned port of a NodePort Service the node port of the same number,
// because that number is in the RDEAgent's address. Only the API server's refusals show which numbers
// are available.
type nodePorts struct {
	low, high int32 // The cluster's range, or zero while it is unknown.
	taken     []int32
}

// request sets the node ports of the assigned ports, which follow the configured ones, and returns them.
func (n *nodePorts) request(service *corev1.Service, configured int) (requested []int32) {
	if service.Spec.Type != corev1.ServiceTypeNodePort {
		return nil
	}
	inUse := map[publicPort]bool{}
	for _, port := range service.Spec.Ports {
		inUse[publicPort{port.NodePort, port.Protocol}] = true
	}
	for i := configured; i < len(service.Spec.Ports); i++ {
		port := &service.Spec.Ports[i]
		inRange := n.high == 0 || n.low <= port.Port && port.Port <= n.high
		if inRange && !inUse[publicPort{port.Port, port.Protocol}] && !slices.Contains(n.taken, port.Port) {
			port.NodePort, requested = port.Port, append(requested, port.Port)
		}
	}
	return requested
}

// recordRefusal reports whether err refuses one of the requested ports. That port is not requested again.
func (n *nodePorts) recordRefusal(err error, requested []int32) bool {
	match := refusedNodePort.FindStringSubmatch(err.Error())
	number := func(i int) int32 {
		parsed, _ := strconv.ParseInt(match[i], 10, 32)
		return int32(parsed)
	}
	if match == nil || !slices.Contains(requested, number(1)) {
		return false
	}
	n.taken = append(n.taken, number(1))
	if match[2] != "" {
		n.low, n.high = number(2), number(3)
	}
	return true
}
