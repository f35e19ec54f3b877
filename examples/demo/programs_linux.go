package main

import "syscall"

// childAttributes keeps Ctrl-C from the children, so that the demo can stop them
// in order, and stops them even if the demo is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
