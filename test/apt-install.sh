#!/usr/bin/env bash
# Installs the named Debian packages. It waits up to 15 minutes for another apt,
# such as the unattended upgrades of a machine that has just started.
set -euo pipefail

((EUID == 0)) || exec sudo "$0" "$@"
export DEBIAN_FRONTEND=noninteractive LC_ALL=C

# apt's own DPkg::Lock::Timeout covers neither the lock on its lists nor that on its downloads.
apt_get() {
	local output told=
	until output=$(apt-get -qq "$@" 2>&1); do
		if [[ $output != *"Could not get lock"* ]] || ((SECONDS > 900)); then
			echo "$output" >&2
			return 1
		fi
		[[ $told ]] || echo "Waiting for another apt to finish: ${output%%$'\n'*}" >&2
		told=yes
		sleep 2
	done
}

echo "Installing $*"
apt_get update
apt_get install -y --no-install-recommends "$@"
