package main

import (
	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/agent"
	"github.com/warren-rde/warren/agent/link"
)

func installCommand() *cobra.Command {
	var newContainer bool
	cmd := &cobra.Command{
		Use:   "install DIR",
		Short: "Copy warren-agent and warren-workspace into a workload's share directory",
		Long: `Copy warren-agent and warren-workspace into a workload's share directory.

Warren runs this before it starts a workload's container. It needs no root, and
a program that is running from DIR is left intact.`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := agent.Install(args[0]); err != nil || !newContainer {
				return err
			}
			return link.Unpin(args[0])
		},
	}
	cmd.Flags().BoolVar(&newContainer, "new-container", false, "forget which user ran warren-workspace in the workload's last container")
	return cmd
}
