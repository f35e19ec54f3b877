//go:build linux

package main

import (
	"os"
	"strings"

	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

// isolate has a suite measured by this program run again, in an empty network namespace.
func isolate(measure func(*bench) error) func(*bench) error {
	return func(b *bench) error {
		if os.Getenv(onlySuite) != "" {
			return measure(b)
		}
		if unfit := netlab.Check(); unfit != nil {
			b.printf("\nSkipped: %v.\n", unfit)
			return nil
		}
		return netlab.RunIsolated(nil, "WARREN_BIN="+b.bin, onlySuite+"="+b.suite)
	}
}

// configure runs commands of ip(8) on a host of a lab, or for the zero Host beside its bridge.
func configure(r *rig.Rig, host rig.Host, commands ...string) error {
	_, err := r.Output(rig.Command{Host: host, Program: "ip", Args: []string{"-batch", "-"}, Stdin: strings.Join(commands, "\n") + "\n"})
	return err
}
