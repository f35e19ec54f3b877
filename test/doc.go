// Package test drives Warren's real programs as their users do.
//
// Most cases run once on each path that traffic can take, and either part of
// their name selects them:
//
//	go test ./test -run Traffic//HalfClose
//	go test ./test -run Traffic/quic
//
// The tests that need Envoy or a browser, and those that move gigabytes, have the
// build tag e2e. Set WARREN_BIN to test programs that are built already.
package test
