//go:build !unix

package agent

import "os"

// Elsewhere a file inherits its directory's permissions.

func foreignHome(string) string { return "" }

func copyOwner(*os.Root, string, string) error { return nil }
