// Package workspace tests warren-workspace without a container, with real Git and OpenSSH. What
// needs root or an image is in test/containers.
package workspace
