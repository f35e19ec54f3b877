package cli

import "github.com/spf13/cobra"

func (o *options) reachCommands() []*cobra.Command { return nil }
