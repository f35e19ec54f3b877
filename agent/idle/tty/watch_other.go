//go:build !linux

package tty

// A Watch holds terminals open.
type Watch struct{}

// Open returns a Watch of no terminal.
func Open([]string) *Watch { return &Watch{} }

// Write does nothing.
func (*Watch) Write(string) int { return 0 }

// Poll returns None.
func (*Watch) Poll() Input { return None }

// Close does nothing.
func (*Watch) Close() {}
