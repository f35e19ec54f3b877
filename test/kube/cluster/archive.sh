# shellcheck shell=bash

# archive DIRECTORY CONFIG NAME [CONFIG NAME]... replaces a root file system by
# DIRECTORY.tar, with images of that one layer in the format of `docker save`. A
# CONFIG is the JSON with an image's Entrypoint, User and so on.
archive() {
	local root=$1 work=$1.parts digest images=()
	mkdir "$work"
	tar -C "$root" --owner 0 --group 0 --numeric-owner --mode go+rX -cf "$work/layer.tar" .
	digest=$(openssl dgst -sha256 -r "$work/layer.tar" | cut -d' ' -f1)
	shift
	while (($#)); do
		cat >"$work/config-$#.json" <<-EOT
			{"architecture": "$(go env GOARCH)", "os": "linux", "config": $1,
			 "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}}
		EOT
		images+=("{\"Config\": \"config-$#.json\", \"RepoTags\": [\"$2\"], \"Layers\": [\"layer.tar\"]}")
		shift 2
	done
	(IFS=, && echo "[${images[*]}]") >"$work/manifest.json"
	(cd "$work" && tar -cf "$root.tar" manifest.json config-*.json layer.tar)
	rm -rf "$work" "$root"
}
