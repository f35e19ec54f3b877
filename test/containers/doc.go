// Package containers tests Warren on real container engines. Its tests need root and the build
// tag e2e. They run once on Docker and once on Podman, or only on the one that $ENGINE names.
package containers
