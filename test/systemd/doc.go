// Package systemd tests the shipped warrend.service under a real systemd, which runs as PID 1 of
// namespaces of its own. The tests need root and the tag e2e.
package systemd
