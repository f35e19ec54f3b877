#!/usr/bin/env bash
# isolate.sh COMMAND... is PID 1 of new PID, mount and network namespaces, at the root of a new
# cgroup namespace. It hides or covers all that an engine writes to, and runs the command.
set -euo pipefail

mount --make-rprivate /
mount -t proc proc /proc

# A fresh /sys shows only these namespaces' links and cgroups.
hierarchies=$(awk '$3 ~ /^cgroup2?$/ && $2 ~ "^/sys/fs/cgroup" {print $2, $3, $4}' /proc/self/mounts)
umount -Rl /sys
mount -t sysfs sysfs /sys
[[ $hierarchies == "/sys/fs/cgroup "* ]] || mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
while read -r path type options; do
	mkdir -p "$path"
	mount -t "$type" -o "$options" "$type" "$path"
done <<<"$hierarchies"
if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
	# A cgroup of version 2 that has processes cannot hand its controllers on.
	mkdir /sys/fs/cgroup/init
	echo $$ >/sys/fs/cgroup/init/cgroup.procs
	controllers=$(</sys/fs/cgroup/cgroup.controllers)
	echo "+${controllers// / +}" >/sys/fs/cgroup/cgroup.subtree_control
fi

# The new /run also hides the socket of any engine that the machine has.
mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mkdir /run/warren-bin /run/sshd
mount --bind "$WARREN_BIN" /run/warren-bin # Any user can reach the programs here.
export WARREN_BIN=/run/warren-bin
for path in /etc /opt /var; do
	mkdir -p "/run/overlay$path"/{upper,work}
	mount -t overlay -o "lowerdir=$path,upperdir=/run/overlay$path/upper,workdir=/run/overlay$path/work" overlay "$path"
done
for path in /var/lib/{docker,containers,cni} /etc/{docker,containers,cni}; do
	mkdir -p "$path"
	mount -t tmpfs -o mode=755 tmpfs "$path"
done
mount --make-rshared /

# This shell stays, to reap orphans.
status=0
"$@" || status=$?
# A frozen process cannot be killed in version 1, and would keep the namespace alive.
find /sys/fs/cgroup -mindepth 3 -name freezer.state -exec sh -c 'echo THAWED >"$0"' {} \; 2>/dev/null || true
exit $status
