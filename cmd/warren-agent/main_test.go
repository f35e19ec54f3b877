package main

import (
	"strings"
	"testing"
)

func TestMisplacedCommand(t *testing.T) {
	for args, want := range map[string]string{
		"--server x jupyter --port 1": `unexpected argument "jupyter": a command to run goes last, after --`,
		"jupyter -- lab":              `unexpected argument "jupyter"`,
		"--server x --":               "the command after -- is missing",
		"hold make -j8":               `125: unexpected argument "make": a command to run goes last, after --, as in "warren-agent hold -- COMMAND..."`,
		"hold":                        "125: the command after -- is missing",
		"hold --":                     "125: the command after -- is missing",
		"hold -j8":                    "125: unknown shorthand flag",
		"-- hold":                     "--server is missing",
	} {
		t.Setenv("WARREN_SERVER", "")
		cmd := command()
		cmd.SetArgs(strings.Fields(args))
		if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
}
