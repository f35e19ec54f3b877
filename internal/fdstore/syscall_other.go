//go:build !linux

package fdstore

import (
	"errors"
	"net"
	"os"
)

// Only Linux has systemd, so nothing is inherited or stored.

func inheritedFiles() []*os.File                    { return nil }
func sendSocket(string, string, net.Listener) error { return errors.ErrUnsupported }
func shutDown(net.Listener)                         {}
func isListening(*os.File) bool                     { return false }
func fileID(string) string                          { return "" }
