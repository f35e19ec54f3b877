//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/warren-rde/warren/internal/netlab"
	"github.com/warren-rde/warren/internal/rig"
)

// isolate leaves a suite to one of the children, in an empty network namespace.
func isolate(child string) func(*bench) error {
	return func(b *bench) error {
		if unfit := netlab.Check(); unfit != nil {
			b.printf("\nSkipped: %v.\n", unfit)
			return nil
		}
		self, err := os.Executable()
		if err != nil {
			return err
		}
		cmd := exec.Command(self, append([]string{child}, os.Args[1:]...)...)
		cmd.Env = append(os.Environ(), "WARREN_BIN="+b.bin)
		cmd.Stdout, cmd.Stderr = b.out, os.Stderr
		netlab.Isolate(cmd)
		runtime.LockOSThread() // The child dies with this thread.
		defer runtime.UnlockOSThread()
		return cmd.Run()
	}
}

// isolated makes such a child. It takes the same options as its parent.
func isolated(measure func(*bench) error) func(args []string) error {
	return func(args []string) error {
		b, err := parseFlags(args)
		if err != nil {
			return err
		}
		b.bin = os.Getenv("WARREN_BIN")
		if err := measure(b); err != nil {
			b.fail("a measurement stopped", err)
		}
		if b.failures > 0 {
			return fmt.Errorf("the suite shows %d failures", b.failures)
		}
		return nil
	}
}

// configure runs commands of ip(8) on a host of a lab, or for the zero Host beside its bridge.
func configure(r *rig.Rig, host rig.Host, commands ...string) error {
	_, err := r.Output(rig.Command{Host: host, Program: "ip", Args: []string{"-batch", "-"}, Stdin: strings.Join(commands, "\n") + "\n"})
	return err
}
