#!/bin/sh
# Runs each fuzz target for $FUZZTIME (default 2m). $FUZZ, an extended regular
# expression, selects targets by name. Arguments go to go test.
#
# Go keeps a failing input under the package's testdata/fuzz. Commit it with the
# fix, and go test runs it from then on.
set -eu
cd "$(dirname "$0")/.."

# Each line is FILE:NAME. Asking go test -list would link every package's tests.
targets=$(grep -rEo --include '*_test.go' --exclude-dir '.?*' '^func Fuzz[[:alnum:]_]*' . |
	sed 's/:func /:/' | sort)

ran=0 failed=
for target in $targets; do
	package=${target%/*} name=${target##*:}
	echo "$name" | grep -Eq -e "${FUZZ:-.}" || continue
	ran=$((ran + 1))
	echo "=== $name in $package"
	# By default Go may spend a minute shrinking each new input, and so hardly fuzz.
	go test "$package" -run '^$' -fuzz "^$name\$" -fuzztime "${FUZZTIME:-2m}" -fuzzminimizetime 100x "$@" ||
		failed="$failed $name"
done

if [ "$ran" -eq 0 ]; then
	echo "no fuzz target matches FUZZ=${FUZZ:-}; these exist:" >&2
	echo "$targets" >&2
	exit 1
elif [ -n "$failed" ]; then
	echo "FAIL:$failed" >&2
	exit 1
fi
