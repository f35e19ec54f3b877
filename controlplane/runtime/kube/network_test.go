//go:build e2e

package kube

import (
	"net"
	"net/netip"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
)

func unenforced(w *world) {
	mesh := must.Get(net.Listen("tcp", "127.0.0.1:0"))(w.T)
	defer mesh.Close()
	w.config.CheckIsolation, w.config.networkInterval = true, 100*time.Millisecond
	w.term.MeshAddresses = func() []netip.AddrPort { return []netip.AddrPort{mesh.Addr().(*net.TCPAddr).AddrPort()} }
	w.start()
	agent := w.studio("")
	w.awaitCondition(agent, crds.ConditionIsolated, "False NetworkPolicyNotEnforced")
	mesh.Close()
	w.awaitCondition(agent, crds.ConditionIsolated, "none")
}

func ownNamespace(w *world) {
	w.config.Installation.Namespace = w.namespace
	meta := metav1.ObjectMeta{Namespace: w.namespace, Name: "own"}
	w.create(&rbacv1.Role{ObjectMeta: meta, Rules: *parse[[]rbacv1.PolicyRule](w.T, ownRules)})
	w.create(&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: w.namespace}}})
	w.start()
	agent := w.studio("")
	w.runPod(agent)
	w.edit(agent, `{podTemplate: {spec: {volumes: [{name: keys, secret: {secretName: warren-keys}}]}}}`)
	w.awaitPod(agent, "False Rejected: The Secret warren-keys is Warren's own")
	w.await("the Deployment's existence", "false", func() any { return exists(w.deployment()) })
}
