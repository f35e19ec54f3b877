//go:build !linux

package main

import "syscall"

// childAttributes leaves the children in the terminal's process group, which is
// the only thing here that stops them if the demo cannot.
func childAttributes() *syscall.SysProcAttr { return nil }
