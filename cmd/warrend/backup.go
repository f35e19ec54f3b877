package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/controlplane/store/backup"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
)

// stateFlags say in which of three places an installation keeps its state.
type stateFlags struct {
	dataDir    string
	etcd       etcdFlags
	kubernetes bool
	in         kubestore.Installation
}

func (s *stateFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&s.dataDir, "data-dir", "", "use the installation in this `directory`, as for \"warrend up\" (default: ~/.warren)")
	flags.BoolVar(&s.kubernetes, "kubernetes", false, "use the installation in the kubeconfig's cluster")
	s.etcd.register(flags)
}

func (s *stateFlags) location() (backup.Location, error) {
	switch external := len(s.etcd.Endpoints) > 0; {
	case s.kubernetes && (external || s.dataDir != ""), external && s.dataDir != "":
		return nil, errors.New("give only one of --data-dir, --etcd-endpoints and --kubernetes")
	case s.kubernetes:
		return backup.Kubernetes{Installation: s.in}, nil
	case external:
		err := s.etcd.check(false)
		return backup.Etcd(s.etcd.Config), err
	}
	dir, err := dataDirOr(s.dataDir)
	return backup.DataDir(dir), err
}

func backupCommand() *cobra.Command {
	var state stateFlags
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write all of an installation's state to a new file",
		Long: `Write all of an installation's state to a new file. If FILE is -, it writes to standard
output. Warren can keep running. The backup does not include workloads' files and volumes.

The file has the installation's keys: whoever can read it controls Warren.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			location, err := state.location()
			if err := errors.Join(err, backup.CheckTarget(args[0])); err != nil {
				return err
			}
			b, err := location.Backup(cmd.Context())
			if err != nil {
				return err
			}
			if err := b.WriteFile(args[0]); err != nil {
				return fmt.Errorf("writing %s: %w", args[0], err)
			}
			fmt.Fprintf(os.Stderr, "Backed up %s.\n", b)
			return nil
		},
	}
	state.register(cmd.Flags())
	registerInstallation(cmd.Flags(), &state.in)
	return cmd
}

func restoreCommand() *cobra.Command {
	var state stateFlags
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Restore a backup to a place that has no installation",
		Long: `Restore a backup to a place that has no installation: a new data directory, an empty
etcd, or a cluster before "helm install". If FILE is -, it reads standard input.

It never overwrites an installation. If it is interrupted, run it again.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			b, err := backup.ReadFile(args[0])
			if err != nil {
				return err
			}
			location, err := state.location()
			if err != nil {
				return err
			}
			if err := location.Restore(cmd.Context(), b); err != nil {
				return err
			}
			fmt.Fprintf(os.Stderr, "Restored %s. Revoke again any token that was revoked after that.\n", b)
			return nil
		},
	}
	state.register(cmd.Flags())
	return cmd
}
