//go:build linux

// Command generate writes the reference pages from the programs in bin/ and the
// CRD. Run it from the repository's root, with make generate.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
)

const notice = "<!-- Written by make generate. -->\n\n"

func main() {
	if err := errors.Join(write("docs/reference/flags.md", flags), write("docs/reference/fields.md", fields), write("docs/reference/metrics.md", metrics)); err != nil {
		log.Fatal(err)
	}
}

func write(path string, page func(*bytes.Buffer) error) error {
	out := bytes.NewBufferString(notice)
	if err := page(out); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, out.Bytes(), 0o600)
}

func flags(out *bytes.Buffer) error {
	out.WriteString("# Commands and flags\n\nEvery flag also reads `WARREN_<FLAG>` from the environment; the command line wins.\n")
	return errors.Join(help(out, "warrend"), help(out, "warren-agent"), help(out, "warren"))
}

// help adds a command's help, and that of its subcommands.
func help(out *bytes.Buffer, command ...string) error {
	text, err := exec.Command("bin/"+command[0], append(slices.Clone(command[1:]), "--help")...).Output()
	if err != nil {
		return err
	}
	own, _, _ := strings.Cut(string(text), "\nGlobal Flags:")
	fmt.Fprintf(out, "\n## %s\n\n```\n%s\n```\n", strings.Join(command, " "), strings.TrimSpace(own))

	_, list, _ := strings.Cut(own, "Available Commands:\n")
	list, _, _ = strings.Cut(list, "\n\n")
	for line := range strings.Lines(list) {
		if name := strings.Fields(line)[0]; name != "help" && name != "completion" {
			if err := help(out, append(slices.Clone(command), name)...); err != nil {
				return err
			}
		}
	}
	return nil
}
