// Package version tells which build of Warren is running.
package version

import (
	"runtime/debug"
	"strings"
)

// stamp is set through the linker, to what describe.sh prints.
var stamp string

// String returns a semantic version without a leading "v". It prefers the version that make stamped
// on the program. Otherwise it uses the go command's, which is a tag or a pseudo-version.
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version[1:]
	}
	return "0.0.0-devel"
}
