// Package console tests the console in a real Chromium, against the real programs and an
// OpenID Connect server. The tests have the build tag e2e, and need "make tools".
package console
