//go:build !linux

package supervise

import "os/exec"

func startChild(cmd *exec.Cmd) error { return cmd.Start() }

func waitChild(cmd *exec.Cmd) { _ = cmd.Wait() } // The outcome is in cmd.

func awaitEmptyGroup(int) bool { return false }

// IsChild is of use only with Descendants, which fails on this system.
func IsChild(int) bool { return false }
