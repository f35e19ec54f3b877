#!/usr/bin/env bash
# boot.sh ROOT BIN is PID 1 of new PID, mount, IPC and UTS namespaces. It makes a root file
# system in which nothing of this machine can be written, and becomes systemd there. ROOT has /etc and /var.
set -euo pipefail
root=$1 bin=$2
umask 022

mount --make-rprivate /
mount --bind "$root" "$root"
cd "$root"
mkdir -p dev proc run sys tmp usr var/tmp old
mount --bind -o ro /usr usr
mount -t tmpfs -o mode=755 tmpfs usr/local/bin
install "$bin/warrend" usr/local/bin
for dir in bin sbin lib lib64; do
	ln -s "usr/$dir" "$dir"
done
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/{null,zero,full,random,urandom,tty} dev
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
pivot_root . old
umount -l /old
mount --make-rshared /

systemd-sysusers warren.conf
# With this path, none of the machine's own units is found.
exec env -i container=warren-test SYSTEMD_UNIT_PATH=/etc/systemd/system /usr/lib/systemd/systemd --unit=sysinit.target --log-target=null
