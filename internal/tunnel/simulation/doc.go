// Package simulation runs resumable connections over links that fail at random, on a fake clock. It
// has only tests. They need a program of their own, because yamux shares its timers between sessions.
package simulation
