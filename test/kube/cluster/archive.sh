# shellcheck shell=bash

# archive DIRECTORY CONFIG NAME replaces a root file system by DIRECTORY.tar, an
# image of one layer in the format of `docker save`. CONFIG is the JSON with its
# Entrypoint, User and so on.
archive() {
	local work=$1.parts
	mkdir "$work"
	tar -C "$1" --owner 0 --group 0 --numeric-owner --mode go+rX -cf "$work/layer.tar" .
	cat >"$work/config.json" <<-EOT
		{"architecture": "$(go env GOARCH)", "os": "linux", "config": $2,
		 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(openssl dgst -sha256 -r "$work/layer.tar" | cut -d' ' -f1)"]}}
	EOT
	echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$3\"], \"Layers\": [\"layer.tar\"]}]" >"$work/manifest.json"
	tar -C "$work" -cf "$1.tar" manifest.json config.json layer.tar
	rm -rf "$work" "$1"
}
