// Package faults shows what users see while Warren's parts are restarted, killed
// and cut off, each on a host of its own. Run it as root with `make e2e`.
package faults
