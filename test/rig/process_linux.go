package rig

import "syscall"

// dieWithParent leaves no program behind when a test run is killed or times out.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
