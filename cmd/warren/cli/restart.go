package cli

import (
	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/internal/restapi"
)

func (a *app) restartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restart NAME",
		Short: "Replace an RDEAgent's pod",
		Long: `Replace an RDEAgent's pod. Open connections end, and only what is on its
volumes remains. The new pod gets the installation's current agent.`,
		Example: "  warren restart studio",
	}
	return a.agentVerb(cmd, func(name string) error {
		if err := a.client.RunAction(a.ctx, a.namespace, name, restapi.Restart); err != nil {
			return err
		}
		a.stdout.Linef("rdeagent/%s restarted", name)
		return nil
	})
}
