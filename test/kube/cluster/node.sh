# shellcheck shell=bash
# A node: containerd, the kubelet, kube-proxy, and kube-router for NetworkPolicies.

readonly CRI_SOCKET=/run/containerd/containerd.sock # in the node's private /run
readonly PAUSE_IMAGE=localhost/pause:1
readonly VOLUMES_PER_NODE=40

node_ip() { echo "10.200.0.$((10 + $1))"; }

cni_plugins() {
	local dir
	for dir in /opt/cni/bin /usr/lib/cni /usr/libexec/cni; do
		if [[ -x $dir/bridge ]]; then echo "$dir" && return; fi
	done
	return 1
}

write_node_config() {
	local n=$1 dir=$CLUSTER_DIR/node$1
	mkdir -p "$dir/cni"
	cat >"$dir/cni/10-bridge.conflist" <<-EOT
		{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
		  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
		  "ipam": {"type": "host-local", "subnet": "10.244.$n.0/24"}}]}
	EOT
	cat >"$dir/containerd.toml" <<-EOT
		version = 2
		disabled_plugins = ["io.containerd.internal.v1.opt"] # would create /opt/containerd
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "$PAUSE_IMAGE"
		restrict_oom_score_adj = true # lowering the score needs CAP_SYS_RESOURCE
		disable_apparmor = true
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "$(cni_plugins)"
		conf_dir = "$dir/cni"
	EOT
	cat >"$dir/kubelet.yaml" <<-EOT
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		containerRuntimeEndpoint: unix://$CRI_SOCKET
		authentication: {x509: {clientCAFile: "$PKI/ca.crt"}}
		cgroupDriver: cgroupfs
		failCgroupV1: false
		failSwapOn: false
		oomScoreAdj: 0
		makeIPTablesUtilChains: false
		clusterDomain: cluster.local
		clusterDNS: [$CONTROL_IP]
		resolvConf: "" # keeps the host's search domains out of pods
		syncFrequency: 10s # how soon a mounted ConfigMap or Secret follows a change
		volumePluginDir: /var/lib/volume-plugins # the default is under /usr
		imageGCHighThresholdPercent: 100 # a collected image could not be pulled again
		evictionHard: {memory.available: 100Mi} # however full the host's disk is
		localStorageCapacityIsolation: false # spares it measuring every pod's files
	EOT
}

# volumes N makes node N's volumes and prints them. Like a new disk, each is
# empty and root's. None is used twice.
volumes() {
	local i
	seq -f /var/lib/volumes/%g "$VOLUMES_PER_NODE" | inside "node$1" xargs install -d -m 755
	for ((i = 1; i <= VOLUMES_PER_NODE; i++)); do
		cat <<-EOT
			{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "node$1-$i"}, "spec": {
			  "storageClassName": "local", "capacity": {"storage": "100Gi"},
			  "accessModes": ["ReadWriteOnce"], "local": {"path": "/var/lib/volumes/$i"},
			  "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [
			    {"key": "kubernetes.io/hostname", "operator": "In", "values": ["node$1"]}]}]}}}}
		EOT
	done
}

# start_node N NODES
start_node() {
	local n=$1 node=node$1 dir=$CLUSTER_DIR/node$1 peer
	start_machine "$node"
	write_node_config "$n"
	plug_in "$node" "$(node_ip "$n")"
	{
		echo "route add default via $CONTROL_IP" # A dead end, but ClusterIPs need a route.
		for ((peer = 1; peer <= $2; peer++)); do
			((peer == n)) || echo "route add 10.244.$peer.0/24 via $(node_ip "$peer")"
		done
	} | inside "$node" ip -batch -
	inside control ip route add "10.244.$n.0/24" via "$(node_ip "$n")"
	inside "$node" test -e /proc/sys/net/bridge/bridge-nf-call-iptables ||
		die "the kernel does not filter bridged packets; run: modprobe br_netfilter"
	volumes "$n" | inside control kubectl create -f - >/dev/null

	# Starting many pods at once must not starve those that run.
	NICE=5 daemon "$node" containerd --config "$dir/containerd.toml"
	wait_for "containerd on $node" inside "$node" test -S "$CRI_SOCKET"
	NICE=5 daemon "$node" kubelet --config "$dir/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip "$(node_ip "$n")" \
		--housekeeping-interval 1m
}

# start_proxies MODE starts kube-proxy on every node, and kube-router if the mode allows.
start_proxies() {
	local dir node
	for dir in "$CLUSTER_DIR"/node*; do start_proxy "${dir##*/}" "$1"; done
	for dir in "$CLUSTER_DIR"/node*; do
		node=${dir##*/}
		wait_for "Services on $node" inside "$node" kubectl --server https://10.96.0.1 --request-timeout 1s get --raw /readyz
		# kube-router rewrites iptables' whole filter table, and would undo kube-proxy's changes there.
		[[ $1 == nftables ]] || continue
		NICE=5 daemon "$node" kube-router --kubeconfig "$KUBECONFIG" --hostname-override "$node" \
			--run-firewall --run-router=false --run-service-proxy=false --enable-cni=false \
			--service-cluster-ip-range "$SERVICE_CIDR"
	done
}

# start_proxy NODE MODE
start_proxy() {
	local node=$1 dir=$CLUSTER_DIR/$1
	cat >"$dir/kube-proxy.yaml" <<-EOT
		apiVersion: kubeproxy.config.k8s.io/v1alpha1
		kind: KubeProxyConfiguration
		clientConnection: {kubeconfig: "$KUBECONFIG"}
		mode: $2
		clusterCIDR: $POD_CIDR
		oomScoreAdj: 0
		conntrack: {maxPerCore: 0} # the table's size is the host's to set
	EOT
	daemon "$node" kube-proxy --config "$dir/kube-proxy.yaml"
}

# node_ready N: it takes pods, and enforces NetworkPolicies.
node_ready() {
	[[ $(inside control kubectl get node "node$1" \
		-o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}') == True ]] &&
		inside "node$1" iptables -S KUBE-ROUTER-FORWARD
}

load_pause() {
	mkdir -m 755 "$CLUSTER_DIR/pause"
	cc -static -Os -o "$CLUSTER_DIR/pause/pause" -x c - <<-EOT
		#include <signal.h>
		#include <unistd.h>
		static void quit(int sig) { _exit(0); }
		int main(void) {
		  signal(SIGINT, quit);
		  signal(SIGTERM, quit);
		  signal(SIGCHLD, SIG_IGN); /* reaps orphans */
		  for (;;) pause();
		}
	EOT
	archive "$CLUSTER_DIR/pause" '{"Entrypoint": ["/pause"], "User": "65535:65535"}' "$PAUSE_IMAGE"
	cmd_load "$CLUSTER_DIR/pause.tar"
}
