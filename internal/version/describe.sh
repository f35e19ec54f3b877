#!/bin/sh
# Prints the version of this source tree, or $VERSION if that is set. It is a
# semantic version, as Helm demands, without the "+" that an image's tag cannot have.
set -eu
cd "$(dirname "$0")/../.."

# "git archive" fills these in; see .gitattributes.
# shellcheck disable=SC2016
described='$Format:%(describe:tags=true,abbrev=12,match=v[0-9]*)$' commit='$Format:%H$' dirty=

# Git alone would also find a repository that this tree was merely unpacked in.
if [ -z "${VERSION:-}" ] && [ -e .git ]; then
	if commit=$(git rev-parse --verify HEAD); then
		described=$(git describe --tags --abbrev=12 --match 'v[0-9]*' 2>/dev/null) || described=
		[ -z "$(git --no-optional-locks status --porcelain --untracked-files=no)" ] || dirty=-dirty
	else
		echo "Git cannot tell which commit this is. Set VERSION=1.2.3 to name the build." >&2
	fi
fi

if [ -n "${VERSION:-}" ]; then
	version=$VERSION
elif [ "${described#v}" != "$described" ]; then
	version=$described$dirty
elif [ ${#commit} -ge 40 ]; then
	version=$(printf '0.0.0-g%.12s%s' "$commit" "$dirty")
else
	version=0.0.0-devel
fi

number='(0|[1-9][0-9]*)'
word="($number|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
if ! printf '%s' "$version" | tr '\n' ' ' | grep -Eqx "v?$number\.$number\.$number(-$word(\.$word)*)?"; then
	echo "The version \"$version\" is not like 1.2.3 or 1.2.3-rc.1. Set VERSION to one that is." >&2
	exit 1
fi
echo "${version#v}"
