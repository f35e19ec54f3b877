// Package kube installs Warren's chart on a real cluster and uses it as people
// do: with helm, kubectl, warren, ssh and HTTP. Run it as root with `make e2e`.
//
// The tests start a cluster of their own with cluster.sh, whatever KUBECONFIG
// says. To use another, name its kubeconfig in E2E_KUBECONFIG and run `go test
// -tags e2e ./test/kube`. The tests then act as its administrator, and remove
// what they made. It needs:
//
//   - two Linux nodes or more, and no Warren;
//   - the images of images.sh, with the same E2E_REPOSITORY;
//   - a default StorageClass, and enforced NetworkPolicies;
//   - load balancers with IP addresses, which the tests can reach;
//   - nodes on which the tests may attach eBPF programs, and reach NodePorts.
//
// kube-proxy's other mode is tried only on a cluster of cluster.sh, in CLUSTER_DIR.
//
// TestChart and TestStandAlone share the cluster and run side by side. To run one
// subtest, after the installation that it needs:
//
//	go test -tags e2e ./test/kube -run 'TestChart/sleep/visitors'
//
// E2E_KUBECONFIG is also how to keep one cluster for several runs:
//
//	export PATH=$PWD/.tools/bin:$PATH CLUSTER_DIR=/tmp/cluster
//	test/kube/cluster.sh up
//	test/kube/images.sh /tmp/images && test/kube/cluster.sh load /tmp/images/*.tar
//	E2E_KUBECONFIG=$CLUSTER_DIR/kubeconfig test/kube/cluster.sh exec go test -tags e2e ./test/kube
//	test/kube/cluster.sh down
package kube
