package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
)

// suggestAgents prints the commands that start the RDEAgents' agents.
func (o *options) suggestAgents(w io.Writer, client *api.Client, agents []*crds.RDEAgent) {
	if len(agents) == 0 {
		return
	}
	fmt.Fprintln(w, "\nNext, start the agent on the machine where the services run:")
	for _, agent := range agents[:min(len(agents), maxSuggestions)] {
		// In the environment the token stays out of other users' ps.
		say(w, "  WARREN_TOKEN=$(%s) %s%s", o.tokenCommandLine(agent), program("warren-agent"), o.agentFlags(client))
	}
	if more := len(agents) - maxSuggestions; more > 0 {
		say(w, "  and likewise for %d more", more)
	}
	if slices.ContainsFunc(agents, wantsKeys) {
		say(w, `For "warren ssh" to log in there with no key set up by hand, add --authorized-keys "$HOME/.ssh/authorized_keys".`)
	}
}

// wantsKeys reports whether an RDEAgent has keys to deliver, or as a workspace gets its owner's.
func wantsKeys(agent *crds.RDEAgent) bool {
	_, isWorkspace := api.OriginOf(agent)
	return (isWorkspace || len(agent.Spec.SSHPublicKeys) > 0) &&
		slices.ContainsFunc(agent.Spec.Services, func(s crds.Service) bool { return s.Name == sshService })
}

// program spells a program the way this one was run, so that a suggestion from
// bin/warren works without bin being in PATH.
func program(name string) string {
	dir, _ := filepath.Split(os.Args[0])
	if _, err := exec.LookPath(dir + name); err == nil {
		return shellQuote(dir + name)
	}
	return name
}

func (o *options) tokenCommandLine(agent *crds.RDEAgent) string {
	line := program("warren") + " token agent " + shellQuote(agent.Name)
	if agent.Namespace != crds.DefaultNamespace || o.namespace != crds.DefaultNamespace {
		line += " -n " + shellQuote(agent.Namespace)
	}
	if o.typed["config"] {
		line += " --config " + shellQuote(o.config)
	}
	return line
}

func (o *options) agentFlags(client *api.Client) string {
	flags := " --server " + shellQuote(client.Server().String())
	if client.Server().Scheme != "https" {
		return flags
	}
	// The server writes its CA beside the configuration.
	config := o.configPath()
	for _, ca := range []string{o.caFile, filepath.Join(config, "ca.pem"), filepath.Join(filepath.Dir(config), "ca.pem")} {
		if _, err := os.Stat(ca); err == nil {
			return flags + " --ca-file " + shellQuote(ca)
		}
	}
	return flags
}
