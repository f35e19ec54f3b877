package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/internal/api"
)

func (o *options) restartCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restart NAME",
		Short: "Replace an RDEAgent's pod",
		Long: `Replace an RDEAgent's pod. Open connections end, and only what is on its
volumes remains. The new pod gets the installation's current agent.`,
		Example:           "  warren restart studio",
		Args:              oneArgument("the RDEAgent's name"),
		ValidArgsFunction: o.completeOneName,
		RunE: o.withName(func(cmd *cobra.Command, client *api.Client, name string) error {
			if err := client.Act(cmd.Context(), o.namespace, name, api.Restart); err != nil {
				return err
			}
			say(cmd.OutOrStdout(), "%s restarted", reference(name))
			return nil
		}),
	}
}

func (o *options) logsCommand() *cobra.Command {
	var which api.LogOptions
	cmd := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print the log of an RDEAgent's pod",
		Example: `  warren logs studio -f
  warren logs studio -c warren-agent --tail 20`,
		Args:              oneArgument("the RDEAgent's name"),
		ValidArgsFunction: o.completeOneName,
		RunE: o.withName(func(cmd *cobra.Command, client *api.Client, name string) error {
			log, err := client.Logs(cmd.Context(), o.namespace, name, which)
			if err != nil {
				return err
			}
			defer log.Close()
			if out := cmd.OutOrStdout(); isTerminal(out) {
				err = copyToTerminal(out, log)
			} else {
				_, err = io.Copy(out, log)
			}
			if err != nil {
				return fmt.Errorf("the log broke off: %w", err)
			}
			return nil
		}),
	}
	flags := cmd.Flags()
	flags.StringVarP(&which.Container, "container", "c", "", "the container's `name`, such as warren-agent (default: the workload's)")
	flags.BoolVarP(&which.Follow, "follow", "f", false, "go on printing until the container ends")
	flags.BoolVarP(&which.Previous, "previous", "p", false, "print the log of the container's last run, as after a crash")
	flags.Int64Var(&which.Tail, "tail", -1, "start this many `lines` before the end; -1 for all")
	return cmd
}

// logPart matches what a log may do to a terminal, which is to set colours and
// to space its text, and otherwise as much as it can.
var logPart = regexp.MustCompile(`(\x1b\[[0-9;]*m|\t|\r?\n)|[^\x1b\t\r\n]+|.`)

// copyToTerminal spells out all other control characters, as the log may be
// someone else's.
func copyToTerminal(w io.Writer, log io.Reader) error {
	lines := bufio.NewReaderSize(log, 64<<10)
	for {
		line, readErr := lines.ReadSlice('\n')
		var shown strings.Builder
		for _, part := range logPart.FindAllStringSubmatch(string(line), -1) {
			if harmless := part[1]; harmless != "" {
				shown.WriteString(harmless)
			} else {
				shown.WriteString(printable(part[0]))
			}
		}
		switch _, err := io.WriteString(w, shown.String()); {
		case err != nil:
			return err
		case errors.Is(readErr, io.EOF):
			return nil
		case readErr != nil && !errors.Is(readErr, bufio.ErrBufferFull):
			return readErr
		}
	}
}
