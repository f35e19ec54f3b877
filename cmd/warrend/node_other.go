//go:build !linux

package main

import (
	"errors"

	"github.com/spf13/cobra"
)

func nodeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "node", Short: "Watch one Kubernetes node's traffic (Linux only)", DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error { return errors.New("the node daemon needs Linux") },
	}
}
