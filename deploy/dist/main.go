// Command dist builds Warren's release files: archives, images and the packaged chart. It runs in
// the repository's root, and needs nothing but Go.
package main

import (
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"
)

func main() {
	root := &cobra.Command{Use: "dist", Short: "Build Warren's release files", SilenceUsage: true, SilenceErrors: true}
	caBundle := root.PersistentFlags().String("ca-bundle", "", "the PEM `file` with the CAs that images trust (default: this machine's)")
	root.AddCommand(releaseCommand(caBundle), imageCommand(caBundle))
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func releaseCommand(caBundle *string) *cobra.Command {
	var r release
	var platforms []string
	cmd := &cobra.Command{
		Use:   "release VERSION",
		Short: `Make a release, as "make dist" does`,
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			r.version, r.caBundle = args[0], *caBundle
			if r.platforms, err = parsePlatforms(platforms); err != nil {
				return err
			}
			return r.write()
		},
	}
	cmd.Flags().StringVar(&r.dir, "out", "dist", "the `directory` for the release; one that is there is replaced")
	cmd.Flags().StringSliceVar(&platforms, "platforms", supported, "the `platforms` to build for")
	cmd.Flags().BoolVar(&r.trimPath, "trimpath", true, "leave this machine's paths out of the programs; false shares the cache of other builds")
	return cmd
}

func imageCommand(caBundle *string) *cobra.Command {
	return &cobra.Command{
		Use:   "image DIRECTORY NAME:TAG FILE",
		Short: "Make Warren's image from the programs in a directory, for this machine's architecture",
		Args:  cobra.ExactArgs(3),
		RunE: func(_ *cobra.Command, args []string) error {
			roots, err := readRoots(*caBundle)
			if err != nil {
				return err
			}
			programs, err := platform{"linux", runtime.GOARCH}.readPrograms(args[0])
			if err != nil {
				return err
			}
			return writeImage(args[2], args[1], runtime.GOARCH, append(programs, roots))
		},
	}
}
