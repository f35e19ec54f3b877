// Package test drives Warren's real programs as their users do.
//
// Cases are faults that users of tunnels meet in the field. They are numbered,
// and most run once on each path that traffic can take:
//
//	go test ./test -run Cases//Case03
//	go test ./test -run Cases/quic/Case03
//
// TestLoadCases moves gigabytes, which takes minutes under the race detector;
// -short leaves it out. Set WARREN_BIN to test programs that are built already.
package test
