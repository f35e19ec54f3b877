package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/internal/restapi"
)

func (a *app) logsCommand() *cobra.Command {
	var options restapi.LogOptions
	cmd := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print a workload's log",
		Long: `Print a workload's log, which has the output of its setup. The container named build has that
of pulls and builds on one machine, and a sidecar has the name of its Compose service.`,
		Example: `  warren logs studio -f
  warren logs studio -c build
  warren logs studio -c warren-agent --tail 20`,
	}
	flags := cmd.Flags()
	flags.StringVarP(&options.Container, "container", "c", "", "print the log of the container with this `name`, such as warren-agent (default: the workload's)")
	flags.BoolVarP(&options.Follow, "follow", "f", false, "keep printing until the container ends")
	flags.BoolVarP(&options.Previous, "previous", "p", false, "print the log of the container's previous run, for example after a crash")
	flags.Int64Var(&options.Tail, "tail", -1, "start this many `lines` before the end; -1 prints all lines")
	return a.agentVerb(cmd, func(name string) error {
		log, err := a.client.Logs(a.ctx, a.namespace, name, options)
		if err != nil {
			return err
		}
		defer log.Close()
		if err := a.stdout.Log(log); err != nil {
			return fmt.Errorf("the log broke off: %w", err)
		}
		return nil
	})
}
