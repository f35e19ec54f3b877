// Package core tests the resource API with the real programs: a server, sidecars,
// and the controller in the folder controller.
package core
