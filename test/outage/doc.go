// Package outage interrupts open connections in every way that they should survive: it has
// installations in a lab, the events that befall them, and traffic of which every byte is checked.
// Its tests add OpenSSH, rsync and psql, and bench/resume times the same events.
// Run the tests as root with `make e2e E2E=./test/outage`.
package outage
