#!/usr/bin/env bash
# A throw-away Kubernetes cluster with real pods, made of Linux namespaces. It
# needs root and what tools.sh installs, but no Docker, registry or systemd.
#
#   cluster.sh up [NODES]        start a cluster, by default of 2 nodes
#   cluster.sh down              stop it and delete its state
#   cluster.sh hold [NODES]      up, and down once standard input ends, as it does
#                                however the caller dies. It prints "created" when
#                                CLUSTER_DIR exists, and then "ready"
#   cluster.sh join PID          let a process and its later children use the cluster's
#                                share of the processors, until the cluster is down
#   cluster.sh load ARCHIVE...   load images, such as those of images.sh
#   cluster.sh proxy MODE        restart kube-proxy in the mode nftables, as it starts,
#                                or iptables, which leaves NetworkPolicies unenforced
#   cluster.sh exec COMMAND...   run a command on the client, with KUBECONFIG set
#
# CLUSTER_DIR holds the state and the logs (default: $TMPDIR/warren-cluster).
#
# Each machine has its own namespaces. Nothing links them to the host's network.
#
#   control  10.200.0.1       API server, controllers, scheduler, DNS, load balancers
#   node<N>  10.200.0.<10+N>  pods in 10.244.<N>.0/24, Services in 10.96.0.0/16
#   client   10.200.0.100     outside: reaches those addresses and the load
#                             balancers in 10.201.0.0/24, but no pod or ClusterIP
#
# This is a test fixture and no sandbox: a privileged pod is root on the host.
set -euo pipefail

SELF=$(readlink -f "${BASH_SOURCE[0]}")
HERE=$(dirname "$SELF")
CLUSTER_DIR=$(readlink -m "${CLUSTER_DIR:-${TMPDIR:-/tmp}/warren-cluster}")
export CLUSTER_DIR KUBECONFIG=$CLUSTER_DIR/kubeconfig KUBECACHEDIR=$CLUSTER_DIR/kubectl-cache

readonly CONTROL_IP=10.200.0.1 CLIENT_IP=10.200.0.100
readonly POD_CIDR=10.244.0.0/16 SERVICE_CIDR=10.96.0.0/16 BALANCER_CIDR=10.201.0.0/24
readonly PKI=$CLUSTER_DIR/pki LOGS=$CLUSTER_DIR/logs MARKER=$CLUSTER_DIR/.cluster

source "$HERE/cluster/machine.sh"
source "$HERE/cluster/control.sh"
source "$HERE/cluster/node.sh"
source "$HERE/cluster/archive.sh"

log() { echo "cluster: $*" >&2; }
die() { log "$*" && exit 1; }
usage() { sed -n '2,/^set /s/^# \{0,1\}//p' "$SELF" >&2 && exit 2; }

# wait_for WHAT COMMAND... retries a command for up to three minutes.
wait_for() {
	local what=$1 deadline=$((SECONDS + 180))
	shift
	until "$@" >/dev/null 2>&1; do
		if ((SECONDS > deadline)); then
			tail -n 5 "$LOGS"/*.log >&2
			die "timed out waiting for $what"
		fi
		sleep 0.3
	done
}

check_host() {
	local tool path
	for tool in etcd kube-{apiserver,controller-manager,scheduler,proxy,router} kubelet kubectl \
		containerd ctr runc ip ipset iptables nft conntrack nsenter unshare setsid openssl cc go; do
		path=$(command -v "$tool") || die "$tool is not on PATH; make e2e installs it in .tools/bin"
		check_visible "$path"
	done
	check_visible "$SELF"
	check_visible "$CLUSTER_DIR"
	cni_plugins >/dev/null || die "the CNI plugins are missing; make e2e installs them"
	[[ ! -e $MARKER ]] || die "$CLUSTER_DIR already holds a cluster; run 'down' first"
	[[ -z $(ls -A "$CLUSTER_DIR" 2>/dev/null) ]] || die "$CLUSTER_DIR is not empty"
}

start_client() {
	start_machine client
	plug_in client "$CLIENT_IP"
	inside client ip route add "$BALANCER_CIDR" via "$CONTROL_IP"
	# A redirect would tie the client to one node after the route has moved.
	inside control tee /proc/sys/net/ipv4/conf/{all,br0}/send_redirects <<<0 >/dev/null
}

# create NODES leaves the EXIT trap set, so that half a cluster is never left.
create() {
	[[ $1 =~ ^[1-9]$ ]] || die "the number of nodes must be 1 to 9"
	check_host
	install -d -m 700 "$CLUSTER_DIR" "$PKI" "$LOGS"
	touch "$MARKER" "$CLUSTER_DIR/cgroups"
	trap cmd_down EXIT
	trap 'exit 1' HUP INT PIPE TERM
	start_machine control
}

start() {
	local nodes=$1 n
	start_control_plane
	start_client
	for ((n = 1; n <= nodes; n++)); do start_node "$n" "$nodes"; done
	load_pause
	for ((n = 1; n <= nodes; n++)); do
		wait_for "node$n to register" inside control kubectl get node "node$n"
	done
	start_proxies nftables
	for ((n = 1; n <= nodes; n++)); do wait_for "node$n" node_ready "$n"; done
	wait_for "the default namespace" inside control kubectl get serviceaccount/default configmap/kube-root-ca.crt
	log "$nodes node(s) ready after $SECONDS s; logs are in $LOGS"
}

cmd_up() {
	create "${1:-2}"
	start "${1:-2}"
	trap - EXIT
}

cmd_hold() {
	create "${1:-2}" </dev/null
	echo created
	start "${1:-2}" </dev/null
	echo ready
	while read -r _; do :; done
}

cmd_down() {
	local dir
	[[ -e $MARKER ]] || return 0
	for dir in "$CLUSTER_DIR"/{node*,client,control}; do stop_machine "${dir##*/}"; done
	remove_cgroups
	rm -rf --one-file-system "$CLUSTER_DIR"
}

# With cgroup v1 the callers are often in the root group, where each session gets an equal
# share. Beside tests that start dozens of sessions, that is too little to drive a cluster.
cmd_join() {
	local group
	(($# == 1)) || usage
	while read -r group; do
		[[ -f $group/cpu.shares ]] || continue
		mkdir -p "$group/callers"
		echo "$1" >"$group/callers/cgroup.procs"
	done <"$CLUSTER_DIR/cgroups"
}

cmd_load() {
	local archive dir pid pids=()
	(($#)) || usage
	pid_of node1 >/dev/null || die "no cluster runs in $CLUSTER_DIR"
	for archive in "$@"; do
		for dir in "$CLUSTER_DIR"/node*; do
			inside "${dir##*/}" ctr -a "$CRI_SOCKET" -n k8s.io images import - <"$archive" >/dev/null &
			pids+=($!)
		done
		for pid in "${pids[@]}"; do wait "$pid"; done
		pids=()
	done
}

cmd_proxy() {
	local dir node
	[[ ${1:-} =~ ^(nf|ip)tables$ ]] || usage
	for dir in "$CLUSTER_DIR"/node*; do
		node=${dir##*/}
		stop_daemon "$node" kube-router
		stop_daemon "$node" kube-proxy
		inside "$node" kube-proxy --cleanup >"$LOGS/$node-kube-proxy-cleanup.log" 2>&1 || true # It fails for want of IPVS.
	done
	start_proxies "$1"
}

# Only the network is the client's. Files and processes remain the caller's.
cmd_exec() {
	local pid
	(($#)) || usage
	pid=$(pid_of client) || die "no cluster runs in $CLUSTER_DIR"
	exec nsenter -t "$pid" --net "$@"
}

case ${1:-} in
up | down | hold | join | load | proxy | exec)
	((EUID == 0)) || die "namespaces need root"
	"cmd_$1" "${@:2}"
	;;
_boot) boot "$2" ;;
_init) init "$2" ;;
*) usage ;;
esac
