//go:build unix && !linux

package command

import "os/exec"

func startChild(cmd *exec.Cmd) error { return cmd.Start() }

func waitChild(cmd *exec.Cmd) { _ = cmd.Wait() } // The outcome is in cmd.

func awaitEmpty(int) bool { return false }
