package cli

import "github.com/spf13/cobra"

func (o *options) accountCommands() []*cobra.Command { return nil }
