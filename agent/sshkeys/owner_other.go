//go:build !unix

package sshkeys

import "os"

// On these systems a file inherits its directory's permissions.

func otherUsersHome(string) string { return "" }

func copyOwner(*os.Root, string, string) error { return nil }
