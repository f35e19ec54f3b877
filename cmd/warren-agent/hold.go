package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/agent/idle/hold"
)

// An exitError sets the exit status. If it has no cause, nothing is printed.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string { return fmt.Sprintf("exit status %d: %v", e.status, e.cause) }

func holdCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hold -- COMMAND...",
		Short: "Keep this workload awake while a command runs",
		Long: `Keep this workload awake while a command runs.

Use it inside the workload. In a pod, this program is /opt/warren/warren-agent.
It finds the agent by WARREN_AGENT_SOCKET, or else beside this program, or else
takes the only agent that you are running on this machine.

COMMAND's input, output, signals and exit status are its own. The hold ends when
COMMAND does, whatever that leaves running. If there is no hold to be had, COMMAND
does not run and the status is 125. It is 126 if COMMAND cannot be run, and 127
if it is not found.`,
		Example:               "  warren-agent hold -- make -j8",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkCommand(cmd, args); err != nil {
				return exitError{hold.StatusFailed, err}
			}
			status, err := hold.Run(args)
			return exitError{status, err}
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exitError{hold.StatusFailed, err} })
	return cmd
}
