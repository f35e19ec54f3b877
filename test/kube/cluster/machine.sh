# shellcheck shell=bash
# A machine is a set of namespaces that an init process holds open. When that is
# killed, the kernel ends the machine's processes, mounts, links and firewall.

# check_visible PATH refuses what a machine's private directories would hide.
check_visible() {
	[[ ! $1 =~ ^/(run|var/lib|var/log)(/|$) ]] || die "$1 would be hidden inside the machines; move it"
}

start_time() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | cut -d' ' -f20; }

# pid_of MACHINE fails unless it runs. The start time guards against PID reuse.
pid_of() {
	local pid started
	[[ -f $CLUSTER_DIR/$1/pid ]] && read -r pid started <"$CLUSTER_DIR/$1/pid" &&
		[[ $(start_time "$pid") == "$started" ]] && echo "$pid"
}

stopped() { ! pid_of "$1"; }

# inside MACHINE COMMAND... runs a command in all of a machine's namespaces.
inside() {
	local pid
	pid=$(pid_of "$1") || die "$1 is not running"
	nsenter -t "$pid" --net --mount --pid --ipc --uts --cgroup env -i "PATH=$PATH" \
		"KUBECONFIG=$KUBECONFIG" "KUBECACHEDIR=$KUBECACHEDIR" "${@:2}"
}

# daemon MACHINE COMMAND... has the machine's init start a background process,
# with the niceness in NICE.
daemon() {
	local machine=$1
	shift
	echo "nice -n ${NICE:-0} ${*@Q} >$(printf %q "$LOGS/$machine-${1##*/}.log") 2>&1 & echo \$! >/run/${1##*/}.pid" >"$CLUSTER_DIR/$machine/commands"
}

# stop_daemon MACHINE PROGRAM ends what daemon has started, if it runs.
stop_daemon() {
	local pid
	pid=$(inside "$1" cat "/run/$2.pid" 2>/dev/null) || return 0
	inside "$1" "$BASH" -c "kill -KILL $pid; rm /run/$2.pid"
	wait_for "$2 on $1 to stop" inside "$1" test ! -e "/proc/$pid"
}

start_machine() {
	local dir=$CLUSTER_DIR/$1
	mkdir -p "$dir"/var/{lib,log}
	mkfifo "$dir/commands"
	# The host's proxy settings and credentials stay outside. The daemons are written in Go,
	# and processors are scarcer here than memory.
	setsid -f env -i "PATH=$PATH" GOGC=300 "CLUSTER_DIR=$CLUSTER_DIR" "$BASH" "$SELF" _boot "$1" </dev/null >"$LOGS/$1-init.log" 2>&1
	wait_for "$1 to start" test -e "$dir/ready"
}

stop_machine() {
	local pid
	if pid=$(pid_of "$1"); then
		kill -KILL "$pid"
		wait_for "$1 to stop" stopped "$1"
	fi
}

# plug_in MACHINE ADDRESS gives a machine an eth0 on the control plane's bridge.
plug_in() {
	# Only the network namespace is entered, so that the PID means the same.
	nsenter -t "$(pid_of control)" --net ip -batch - <<-EOT
		link add $1 type veth peer name eth0 netns $(pid_of "$1")
		link set $1 master br0 up
	EOT
	inside "$1" ip -batch - <<-EOT
		addr add $2/24 dev eth0
		link set eth0 up
	EOT
}

# cgroup_mounts prints "MOUNTPOINT TYPE OPTIONS" for each hierarchy.
cgroup_mounts() { awk '$3 ~ /^cgroup2?$/ && $2 ~ "^/sys/fs/cgroup" {print $2, $3, $4}' /proc/self/mounts; }

# cgroup_parent MOUNTPOINT is the caller's cgroup, so that its limits still hold.
# In v2 one with processes cannot hand controllers on, so there it is the nearest
# ancestor that hands on those that the kubelet needs, or else the root.
cgroup_parent() {
	local path dir
	while IFS=: read -r _ _ path; do
		dir=$1${path%/}
		grep -qsx $$ "$dir/cgroup.procs" || continue
		if [[ $1 == /sys/fs/cgroup ]]; then
			until [[ $dir == "$1" || $(<"$dir/cgroup.subtree_control") == *cpuset*cpu*memory*pids* ]]; do dir=${dir%/*}; done
		fi
		echo "$dir"
		return
	done </proc/$$/cgroup
	die "cannot find this process's cgroup under $1"
}

# delegate DIRECTORY lets the children of a v2 cgroup use all its controllers.
delegate() {
	sed -E 's/[^ ]+/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control" ||
		die "cannot enable the controllers of $1; in a container, move its processes to a child cgroup first"
}

# remove_cgroup DIRECTORY first hands the processes that have joined it to its parent.
remove_cgroup() {
	local pid
	[[ -d $1 ]] || return 0
	if [[ -d $1/callers ]]; then
		while read -r pid; do echo "$pid" >"${1%/*}/cgroup.procs" || true; done <"$1/callers/cgroup.procs" # It may have ended.
	fi
	find "$1" -depth -type d -exec rmdir {} +
}

remove_cgroups() {
	local group
	while read -r group; do
		wait_for "the removal of $group" remove_cgroup "$group"
	done <"$CLUSTER_DIR/cgroups"
}

# boot MACHINE moves into new cgroups, which are all that the kubelet will see.
boot() {
	local mnt type parent cluster group file
	while read -r mnt type _; do
		parent=$(cgroup_parent "$mnt")
		cluster=$parent/warren-cluster-$(cksum <<<"$CLUSTER_DIR" | cut -d' ' -f1)
		echo "$cluster" >>"$CLUSTER_DIR/cgroups"
		for group in "$cluster" "$cluster/$1"; do
			mkdir -p "$group"
			if [[ $mnt == /sys/fs/cgroup ]]; then delegate "${group%/*}"; fi
			for file in cpuset.cpus cpuset.mems; do # These start out empty in v1.
				if [[ $type == cgroup && -f $group/$file ]]; then cat "$parent/$file" >"$group/$file"; fi
			done
		done
		# By default all of the cluster's processes together would count as one against others.
		if [[ -f $cluster/cpu.shares ]]; then echo 4096 >"$cluster/cpu.shares"; fi
		if [[ -f $cluster/cpu.weight ]]; then echo 400 >"$cluster/cpu.weight"; fi
		echo $$ >"$group/cgroup.procs"
	done < <(cgroup_mounts)
	exec unshare --net --mount --pid --ipc --uts --cgroup --fork --propagation private "$BASH" "$SELF" _init "$1"
}

# A fresh /sys shows this machine's own links and cgroups.
mount_sys() {
	local hierarchies mnt type options
	hierarchies=$(cgroup_mounts)
	umount -Rl /sys
	mount -t sysfs sysfs /sys
	mount -o remount,bind,ro /sys
	mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
	while read -r mnt type options; do
		mkdir -p "$mnt"
		mount -t "$type" -o "$options" "$type" "$mnt"
	done <<<"$hierarchies"
	if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
		mkdir /sys/fs/cgroup/init
		echo $$ >/sys/fs/cgroup/init/cgroup.procs
		delegate /sys/fs/cgroup
	fi
}

# Only the net.* sysctls belong to the machine, so the others are made read-only.
# The kubelet insists on some values, and is shown files that hold them.
mount_sysctls() {
	local setting
	mount --bind /proc/sys/net /proc/sys/net
	mount --rbind /proc/sys /proc/sys
	mount -o remount,bind,ro /proc/sys
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		echo "${setting#*=}" >"/run/${setting//\//.}"
		mount --bind "/run/${setting//\//.}" "/proc/sys/${setting%=*}"
	done
}

# init MACHINE is its PID 1.
init() {
	local dir=$CLUSTER_DIR/$1 pid line
	(($$ == 1)) || die "_init is internal"
	read -r pid _ </proc/self/stat # This is still the host's /proc.
	echo "$pid $(start_time "$pid")" >"$dir/pid"

	mount -n -t proc proc /proc # -n, because /run is still the host's.
	echo "$1" >/proc/sys/kernel/hostname
	mount -n -t tmpfs -o mode=755 tmpfs /run
	# containerd and the pods' etcds sync to disk often. The tests' images and volumes take some 5 GiB.
	if (($(awk '/^MemAvailable:/ {print $2}' /proc/meminfo) > 12 << 20)); then
		mount -t tmpfs -o mode=755 tmpfs /var/lib
	else
		mount --bind "$dir/var/lib" /var/lib
	fi
	mount --bind "$dir/var/log" /var/log
	if [[ -f /etc/resolv.conf ]]; then # If it was a link into /run, it is gone.
		echo "nameserver $CONTROL_IP" >/run/resolv.conf
		mount --bind /run/resolv.conf /etc/resolv.conf
	fi
	mount_sys
	mount_sysctls
	mount --make-rshared / # For pods' volumes. The host's mounts are already cut off.

	ip link set lo up
	echo 1 >/proc/sys/net/ipv4/ip_forward

	# Bash reaps orphans while it waits.
	exec 3<>"$dir/commands"
	touch "$dir/ready"
	while read -r -u 3 line; do eval "$line" 3<&-; done
}
