# shellcheck shell=bash
# Kubernetes' control plane. Its parts share one administrator's identity, and
# pods get ordinary RBAC.

# The controllers that Warren and its tests rely on. Each of the others would keep caches and watches.
readonly CONTROLLERS=(
	clusterrole-aggregation daemonset deployment disruption endpoint endpointslice garbagecollector
	horizontalpodautoscaling job namespace nodelifecycle persistentvolume-binder podgc pv-protection pvc-protection
	replicaset resourcequota root-ca-cert-publisher serviceaccount serviceaccount-token statefulset ttl-after-finished
)

# certificate NAME SUBJECT [OPTION...]
certificate() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
		-keyout "$PKI/$1.key" -out "$PKI/$1.crt" -subj "$2" "${@:3}"
}

make_credentials() {
	local signed=(-CA "$PKI/ca.crt" -CAkey "$PKI/ca.key" -addext basicConstraints=CA:FALSE)
	certificate ca /CN=test-ca
	certificate apiserver /CN=apiserver "${signed[@]}" \
		-addext "subjectAltName=IP:$CONTROL_IP,IP:10.96.0.1,DNS:kubernetes.default.svc"
	certificate admin /O=system:masters/CN=admin "${signed[@]}" -addext extendedKeyUsage=clientAuth
	openssl ecparam -name prime256v1 -genkey -noout -out "$PKI/sa.key"
	install -m 600 /dev/stdin "$KUBECONFIG" <<-EOT
		apiVersion: v1
		kind: Config
		clusters: [{name: test, cluster: {server: "https://$CONTROL_IP:6443", certificate-authority: "$PKI/ca.crt"}}]
		users: [{name: admin, user: {client-certificate: "$PKI/admin.crt", client-key: "$PKI/admin.key"}}]
		contexts: [{name: test, context: {cluster: test, user: admin}}]
		current-context: test
	EOT
}

start_control_plane() {
	make_credentials 2>"$LOGS/openssl.log"
	inside control ip -batch - <<-EOT
		link add br0 address 02:00:00:00:00:01 type bridge
		addr add $CONTROL_IP/24 dev br0
		link set br0 up
	EOT
	daemon control etcd --data-dir /var/lib/etcd --unsafe-no-fsync
	# The admission plugin, which OpenShift has too, asks more of an operator's RBAC.
	daemon control kube-apiserver --etcd-servers http://127.0.0.1:2379 \
		--advertise-address "$CONTROL_IP" --service-cluster-ip-range "$SERVICE_CIDR" \
		--tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key" \
		--client-ca-file "$PKI/ca.crt" --authorization-mode RBAC --allow-privileged \
		--enable-admission-plugins OwnerReferencesPermissionEnforcement \
		--kubelet-client-certificate "$PKI/admin.crt" --kubelet-client-key "$PKI/admin.key" \
		--kubelet-preferred-address-types InternalIP --enable-priority-and-fairness=false \
		--service-account-issuer https://kubernetes.default.svc \
		--service-account-key-file "$PKI/sa.key" --service-account-signing-key-file "$PKI/sa.key"
	CGO_ENABLED=0 go build -C "$HERE" -buildvcs=false -o "$CLUSTER_DIR/addons" ./addons
	wait_for "the API server" inside control kubectl get --raw /readyz
	daemon control kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
		--root-ca-file "$PKI/ca.crt" --service-account-private-key-file "$PKI/sa.key" \
		--flex-volume-plugin-dir /var/lib/volume-plugins --controllers "$(IFS=, && echo "${CONTROLLERS[*]}")" \
		--kube-api-qps 200 --kube-api-burst 400 --pvclaimbinder-sync-period 3s --horizontal-pod-autoscaler-sync-period 3s
	daemon control kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
	daemon control "$CLUSTER_DIR/addons" -kubeconfig "$KUBECONFIG" -dns "$CONTROL_IP:53" -balancers "$BALANCER_CIDR"
	inside control kubectl create -f - >/dev/null <<-EOT
		{"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
		 "metadata": {"name": "local", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
		 "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
	EOT
}
