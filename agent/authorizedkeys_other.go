//go:build !unix

package agent

import "os"

// keepOwner has nothing to do where a file inherits its directory's permissions.
func keepOwner(*os.File, string) error { return nil }
