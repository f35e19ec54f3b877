#!/usr/bin/env bash
# images.sh DIRECTORY [warren|workspace|peer|databases] builds the tests' images from this checkout
# and this machine's programs, as archives in the format of `docker save`:
#
#   warren:1, warren:2   Warren's image as make dist makes it, under two tags
#   workspace:1          OpenSSH, Git, BusyBox's file server and code-server
#   databases:1          examples/controller
#   peer:1               a small server and its client, from peer/
#
# Their names begin with $E2E_REPOSITORY, by default localhost. Warren's programs
# come from $WARREN_BIN, if that is set.
set -euo pipefail

HERE=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
source "$HERE/cluster/archive.sh"

OUT=$(readlink -m "${1:?usage: images.sh DIRECTORY [warren|workspace|peer|databases]}")
REPOSITORY=${E2E_REPOSITORY:-localhost}

# need PROGRAM prints where it really is.
need() {
	readlink -f "$(command -v "$1")" || { echo "images: $1 is not on PATH; make e2e installs it" >&2 && exit 1; }
}

build_warren() {
	local work=$OUT/warren
	local bin=${WARREN_BIN:-$work/bin}
	mkdir -p "$work/parts"
	[[ -n ${WARREN_BIN:-} ]] || CGO_ENABLED=0 go build -C "$HERE/../.." -buildvcs=false -o "$bin/" ./cmd/warrend ./cmd/warren-agent ./cmd/warren ./cmd/warren-workspace
	CGO_ENABLED=0 go run -C "$HERE/../.." -buildvcs=false ./deploy/dist image "$(readlink -f "$bin")" "$REPOSITORY/warren:1" "$work/image.tar"
	# Adding the second tag here spares compressing and unpacking the programs twice.
	tar -C "$work/parts" -xf "$work/image.tar"
	sed -i -E 's|"([^"]*/warren):1"|&,"\1:2"|' "$work/parts/manifest.json"
	(cd "$work/parts" && tar -cf "$work.tar" -- *)
	rm -r "$work"
}

# libraries PROGRAM... lists what they load.
libraries() { ldd "$@" 2>/dev/null | grep -oP '(?<=\s)/\S+(?= \()' | sort -u; }

# copy_python ROOT [PACKAGE...] puts the Python of make tools in /python, with its standard library.
copy_python() {
	local root=$1 python library package
	python=$(readlink -f "$HERE/../../.tools/python")
	library=$(cd "$python" && echo lib/python3.[1-9][0-9])
	mkdir -p "$root"/python/{bin,"$library"/site-packages}
	cp -L "$python/bin/python" "$root/python/bin/"
	tar -C "$python" -c --exclude={__pycache__,site-packages,test,'config-*','_tkinter*'} "$library" | tar -C "$root/python" -x
	for package in "${@:2}"; do cp -r "$python/$library/site-packages/$package" "$root/python/$library/site-packages/"; done
	# It finds its own libraries beside it, and the C library's where they are here.
	while read -r library; do
		if [[ $library == "$python"/* ]]; then cp -L "$library" "$root/python/lib/"; else cp -L --parents "$library" "$root"; fi
	done < <(libraries "$python/bin/python" "$python/$library"/lib-dynload/*.so "$python/$library"/site-packages/grpc/_cython/*.so)
}

build_workspace() {
	local root=$OUT/workspace busybox code sshd programs applet
	busybox=$(need busybox)
	code=$(need code-server)
	code=${code%/bin/*}
	sshd=$(need sshd)
	# Newer versions of OpenSSH come in several parts.
	mapfile -t programs < <(need flock && need ssh-keygen && echo "$sshd" && compgen -G '/usr/lib/openssh/sshd-*')
	programs+=("$(need git)" "$(git --exec-path)"/{git,git-daemon})

	mkdir -p "$root"/{bin,etc,opt/code-server/{bin,lib,share}}
	install -d -m 1777 "$root"/{tmp,home/dev}
	install "$busybox" "$root/bin/busybox"
	for applet in $("$busybox" --list); do [[ -e $root/bin/$applet ]] || ln -s busybox "$root/bin/$applet"; done
	cp -a "$code/bin/node" "$root/opt/code-server/bin/"
	cp -a "$code"/lib/*.so* "$root/opt/code-server/lib/"
	# The tests open no extension, and run no compiler or assistant.
	tar -C "$code" -c --exclude={'vscode/extensions/*',node_modules/typescript,node_modules/@github} share/code-server | tar -C "$root/opt/code-server" -x
	cp -L --parents "${programs[@]}" "$root"
	libraries "$busybox" "${programs[@]}" "$code/bin/node" | grep -v "^$code/" | xargs cp -L --parents -t "$root"

	install -m 755 "$HERE"/workspace/{workspace,service} "$root/bin/"
	install -m 644 "$HERE/workspace/sshd_config" "$root/etc/"
	printf '%s\n' root:x:0:0::/:/bin/false dev:x:1000:1000::/home/dev:/bin/sh >"$root/etc/passwd"
	printf '%s\n' root:x:0: dev:x:1000: >"$root/etc/group"
	archive "$root" '{"Entrypoint": ["/bin/workspace"], "User": "1000:1000", "Env": ["PATH=/usr/sbin:/usr/bin:/bin"]}' "$REPOSITORY/workspace:1"
}

build_peer() {
	CGO_ENABLED=0 go build -C "$HERE" -buildvcs=false -o "$OUT/peer/" ./peer
	archive "$OUT/peer" '{"Entrypoint": ["/peer"], "User": "1000:1000"}' "$REPOSITORY/peer:1"
}

build_databases() {
	local root=$OUT/databases example=$HERE/../../examples/controller
	mkdir -p "$root/app"
	copy_python "$root" grpc google typing_extensions.py
	cp -r "$example"/{controller.py,databases.yaml,warren} "$root/app/"
	archive "$root" '{"Entrypoint": ["/python/bin/python", "/app/controller.py"], "User": "65532:65532"}' "$REPOSITORY/databases:1"
}

mkdir -p "$OUT"
for image in warren workspace peer databases; do
	[[ ${2:-$image} != "$image" ]] || "build_$image"
done
