// Package developer tests how people reach workloads from a terminal, with the real
// programs: Warren's, OpenSSH and rsync.
package developer
