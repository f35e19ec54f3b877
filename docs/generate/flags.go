//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"text/tabwriter"
)

const flagsIntroduction = `# Commands and flags

Every flag can also be set in the environment, as ` + "`WARREN_<FLAG>`" + `. The command line takes precedence.
Flags that several commands of ` + "`warrend`" + ` have in common are listed once, under [shared flags](#shared-flags-of-warrend).
`

// A command is the help text of one command, taken apart.
type command struct {
	path  []string // The program's name, and then those of the subcommands.
	text  string   // The description, usage and examples.
	flags []string // Each is a flag's name and its description, with a tab between them.
}

// A flagGroup holds the flags that exactly these commands have in common.
type flagGroup struct {
	commands, flags []string
}

func flags(out *bytes.Buffer) error {
	out.WriteString(flagsIntroduction)
	for _, program := range []string{"warrend", "warren-agent", "warren"} {
		commands, err := readCommands(program)
		if err != nil {
			return err
		}
		// The other programs' commands share too few flags to be worth a reader's second look-up.
		var groups []flagGroup
		if program == "warrend" {
			groups = extractSharedFlags(commands)
		}
		for _, c := range commands {
			writeCommand(out, c, groups)
		}
		if len(groups) > 0 {
			fmt.Fprintf(out, "\n## Shared flags of %s\n", program)
		}
		for _, group := range groups {
			fmt.Fprintf(out, "\nFor `%s`:\n\n```\n%s```\n", strings.Join(group.commands, "`, `"), alignFlags(group.flags))
		}
	}
	return nil
}

func writeCommand(out *bytes.Buffer, c command, groups []flagGroup) {
	fmt.Fprintf(out, "\n## %s\n\n```\n%s\n", strings.Join(c.path, " "), c.text)
	if len(c.flags) > 0 {
		fmt.Fprintf(out, "\nFlags:\n%s", alignFlags(c.flags))
	}
	out.WriteString("```\n")
	if slices.ContainsFunc(groups, func(g flagGroup) bool { return slices.Contains(g.commands, c.name()) }) {
		fmt.Fprintf(out, "\nIt also takes [shared flags](#shared-flags-of-%s).\n", c.path[0])
	}
}

// name returns the command without its program.
func (c command) name() string { return strings.Join(c.path[1:], " ") }

func alignFlags(flags []string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	fmt.Fprintln(columns, strings.Join(flags, "\n"))
	_ = columns.Flush() // Writing to a strings.Builder cannot fail.
	return text.String()
}

// readCommands runs a command and all its subcommands with --help.
func readCommands(path ...string) ([]command, error) {
	help, err := exec.Command("bin/"+path[0], append(slices.Clone(path[1:]), "--help")...).Output()
	if err != nil {
		return nil, fmt.Errorf("%s --help: %w", strings.Join(path, " "), err)
	}
	text, flagLines := cutSection(string(help), "Flags:")
	text, subcommands := cutSection(text, "Available Commands:")

	c := command{path: path, text: strings.TrimSpace(text)}
	for line := range strings.Lines(flagLines) {
		// The indentation keeps long names aligned, whether or not a flag has a short one.
		const indentation = len("  -h, ")
		name, description, _ := strings.Cut(line[indentation:], "   ")
		if name != "--help" {
			c.flags = append(c.flags, line[:indentation]+name+"\t"+strings.TrimSpace(description))
		}
	}
	commands := []command{c}
	for line := range strings.Lines(subcommands) {
		name := strings.Fields(line)[0]
		if name == "help" || name == "completion" {
			continue
		}
		below, err := readCommands(append(slices.Clone(path), name)...)
		if err != nil {
			return nil, err
		}
		commands = append(commands, below...)
	}
	return commands, nil
}

// cutSection returns the text before a heading, and the lines between that heading and the next empty line.
func cutSection(help, heading string) (before, section string) {
	before, after, _ := strings.Cut(help, "\n"+heading+"\n")
	section, _, _ = strings.Cut(after, "\n\n")
	return before, section
}

// extractSharedFlags takes out of commands each flag that several of them describe in the same words.
func extractSharedFlags(commands []command) []flagGroup {
	users := map[string][]string{}
	for _, c := range commands {
		for _, flag := range c.flags {
			users[flag] = append(users[flag], c.name())
		}
	}
	var groups []flagGroup
	for i, c := range commands {
		commands[i].flags = nil
		for _, flag := range c.flags {
			switch names := users[flag]; {
			case len(names) == 1:
				commands[i].flags = append(commands[i].flags, flag)
			case names[0] == c.name():
				groups = addToGroup(groups, names, flag)
			}
		}
	}
	return groups
}

func addToGroup(groups []flagGroup, commands []string, flag string) []flagGroup {
	i := slices.IndexFunc(groups, func(g flagGroup) bool { return slices.Equal(g.commands, commands) })
	if i < 0 {
		return append(groups, flagGroup{commands: commands, flags: []string{flag}})
	}
	groups[i].flags = append(groups[i].flags, flag)
	return groups
}
