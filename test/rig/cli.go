package rig

import (
	"encoding/json"
	"strings"
)

// A CLI runs `warren` with one client configuration.
type CLI struct {
	Host Host
	Env  []string

	rig *Rig
}

// CLI returns a CLI that uses the given configuration file.
func (r *Rig) CLI(host Host, config string) CLI {
	return CLI{Host: host, Env: []string{"WARREN_CONFIG=" + config}, rig: r}
}

// Command returns the command for `warren args...`.
func (c CLI) Command(args ...string) Command {
	return Command{Host: c.Host, Program: "warren", Args: args, Env: c.Env}
}

// Run is Rig.Run of `warren args...`.
func (c CLI) Run(args ...string) (Result, error) { return c.rig.Run(c.Command(args...)) }

// Output is Rig.Output of `warren args...`.
func (c CLI) Output(args ...string) (string, error) { return c.rig.Output(c.Command(args...)) }

// Apply applies a manifest from standard input.
func (c CLI) Apply(manifest string) error {
	cmd := c.Command("apply", "-f", "-")
	cmd.Stdin = manifest
	_, err := c.rig.Output(cmd)
	return err
}

// Token runs `warren token args...`, as in Token("agent", "studio").
func (c CLI) Token(args ...string) (string, error) {
	out, err := c.Output(append([]string{"token"}, args...)...)
	return strings.TrimSuffix(out, "\n"), err
}

// Get returns an RDEAgent. The name may be NAMESPACE/NAME.
func (c CLI) Get(name string) (RDEAgent, error) {
	args := []string{"get", name, "-o", "json"}
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		args = []string{"get", name, "-n", namespace, "-o", "json"}
	}
	var a RDEAgent
	out, err := c.Output(args...)
	if err != nil {
		return a, err
	}
	return a, json.Unmarshal([]byte(out), &a)
}

// Wait gets an RDEAgent until ok accepts it.
func (c CLI) Wait(name string, ok func(RDEAgent) bool) (RDEAgent, error) {
	return waitFor(name, ok, c.Get)
}

// WaitPhase waits until an RDEAgent's present spec is in the given phase.
func (c CLI) WaitPhase(name, phase string) (RDEAgent, error) {
	return c.Wait(name, func(a RDEAgent) bool { return a.Observed() && a.Status.Phase == phase })
}
