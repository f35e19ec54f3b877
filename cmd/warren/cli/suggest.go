package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// maxSuggestions keeps the advice short when a whole fleet is applied.
const maxSuggestions = 5

// suggestAgents prints the command that starts the agent, for each RDEAgent that needs one.
func (a *app) suggestAgents(agents ...*crds.RDEAgent) {
	agents = slices.DeleteFunc(agents, func(agent *crds.RDEAgent) bool { return !needsAgent(agent) })
	if len(agents) == 0 {
		return
	}
	fmt.Fprintln(a.stdout, "\nNext, start the agent on the machine where the services run:")
	for _, agent := range agents[:min(len(agents), maxSuggestions)] {
		// The token goes in the environment, where other users' ps does not show it.
		a.stdout.Linef("  WARREN_TOKEN=$(%s) %s%s", a.tokenCommandLine(agent), programPath("warren-agent"), a.agentFlags())
	}
	if more := len(agents) - maxSuggestions; more > 0 {
		a.stdout.Linef("  and likewise for %d more", more)
	}
	if slices.ContainsFunc(agents, hasSSHKeys) {
		a.stdout.Linef(`For "warren ssh" to log in there with no key set up by hand, add --authorized-keys "$HOME/.ssh/authorized_keys".`)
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
	line := programPath("warren") + " token agent " + output.ShellQuote(agent.Name)
	if agent.Namespace != crds.DefaultNamespace || a.namespace != crds.DefaultNamespace {
		line += " -n " + output.ShellQuote(agent.Namespace)
	}
	if a.Explicit["config"] {
		line += " --config " + output.ShellQuote(a.Config)
	}
	return line
}

func (a *app) agentFlags() string {
	flags := " --server " + output.ShellQuote(a.client.Server().String())
	// The server writes its CA beside the configuration.
	config := a.ConfigPath()
	for _, ca := range []string{a.CAFile, filepath.Join(config, "ca.pem"), filepath.Join(filepath.Dir(config), "ca.pem")} {
		if _, err := os.Stat(ca); err == nil && a.client.Server().Scheme == "https" {
			return flags + " --ca-file " + output.ShellQuote(ca)
		}
	}
	return flags
}
