// Package version tells which build of Warren is running.
package version

import "runtime/debug"

// String returns the version that the Go toolchain stamped on the program: a
// tag, or a pseudo-version that names the commit. Without one it is "devel".
func String() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return "devel"
	}
	return info.Main.Version
}
