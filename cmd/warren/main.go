// Command warren manages a Warren installation through its API.
package main

import (
	"os"

	"github.com/warren-rde/warren/cmd/warren/cli"
)

func main() {
	if err := cli.New().Execute(); err != nil {
		cli.Report(os.Stderr, err)
		os.Exit(1)
	}
}
