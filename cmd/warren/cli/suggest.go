package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// maxSuggestions keeps the advice short when a whole fleet is applied.
const maxSuggestions = 5

// suggestAgents says how to start the agent, for each RDEAgent that needs one. The agent's command
// holds a token, so only a terminal gets it unasked, and not a pipeline's log.
func (a *app) suggestAgents(agents ...*crds.RDEAgent) {
	agents = slices.DeleteFunc(agents, func(agent *crds.RDEAgent) bool { return !needsAgent(agent) })
	switch {
	case len(agents) == 0:
		return
	case len(agents) == 1 && output.IsTerminal(a.stdout.Writer):
		if command, err := a.agentCommand(agents[0]); err == nil {
			a.stdout.Linef("")
			a.stdout.Linef("Next, start the agent on the machine where the services run. Keep this command secret:")
			a.stdout.Linef("  %s", command)
			a.noteOnAgentCommand(command, agents[0])
			return
		}
	}
	fmt.Fprintln(a.stdout, "\nNext, start the agent on the machine where the services run. This prints its command:")
	for _, agent := range agents[:min(len(agents), maxSuggestions)] {
		a.stdout.Linef("  %s", a.tokenCommandLine(agent))
	}
	if more := len(agents) - maxSuggestions; more > 0 {
		a.stdout.Linef("  and likewise for %d more", more)
	}
}

// agentCommand returns a command with a new token, which works on any machine that reaches the server.
func (a *app) agentCommand(agent *crds.RDEAgent) (string, error) {
	command, err := a.client.CreateAgentCommand(a.ctx, agent.Namespace, agent.Name)
	if agent.Spec.HasSSH() {
		command += " --ssh"
	}
	return command, err
}

// noteOnAgentCommand says what a user should know before they paste a command.
func (a *app) noteOnAgentCommand(command string, agent *crds.RDEAgent) {
	if strings.Contains(command, "://localhost") || strings.Contains(command, "://127.") {
		a.stderr.Linef("Only this machine reaches that address. For other machines, start warrend with --bind and --domain.")
	}
	if agent.Spec.HasSSH() {
		a.stderr.Linef("With --ssh, the owner and the server's administrators get a shell as the user who runs the agent.")
	} else if hasSSHKeys(agent) {
		a.stderr.Linef(`For "warren ssh" to log in there with no key set up by hand, add --authorized-keys "$HOME/.ssh/authorized_keys".`)
	}
}

func needsAgent(agent *crds.RDEAgent) bool {
	return agent.Status.Agent == nil && !hasPod(agent) && !agent.Spec.Suspended && !meta.IsStatusConditionTrue(agent.Status.Conditions, crds.ConditionConflict)
}

func hasPod(agent *crds.RDEAgent) bool {
	return meta.FindStatusCondition(agent.Status.Conditions, crds.ConditionPodReady) != nil
}

// hasSSHKeys reports whether an RDEAgent has keys to deliver. A workspace always gets its owner's.
func hasSSHKeys(agent *crds.RDEAgent) bool {
	_, isWorkspace := restapi.OriginOf(agent)
	return (isWorkspace || len(agent.Spec.SSHPublicKeys) > 0) && serviceNamed(agent.Spec.Services, sshService).Name != ""
}

// programPath names a program the way this one was run, so that a suggestion from
// bin/warren works when bin is not in PATH.
func programPath(name string) string {
	dir, _ := filepath.Split(os.Args[0])
	if _, err := exec.LookPath(dir + name); err == nil {
		return output.ShellQuote(dir + name)
	}
	return name
}

func (a *app) tokenCommandLine(agent *crds.RDEAgent) string {
	line := programPath("warren") + " token agent " + output.ShellQuote(agent.Name) + " --command"
	if agent.Namespace != crds.DefaultNamespace || a.namespace != crds.DefaultNamespace {
		line += " -n " + output.ShellQuote(agent.Namespace)
	}
	if a.Explicit["config"] {
		line += " --config " + output.ShellQuote(a.Config)
	}
	return line
}
