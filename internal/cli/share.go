package cli

import "github.com/spf13/cobra"

func (o *options) sharingCommands() []*cobra.Command { return nil }
