package crds

import "strconv"

// PortServiceName returns the name of the service for a port that has no other name. A port that an
// agent finds has it too, so that its address stays the same when the owner shares it.
func PortServiceName(port int32) string { return "port-" + strconv.Itoa(int(port)) }
