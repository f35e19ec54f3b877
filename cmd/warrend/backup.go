package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/term"

	"github.com/warren-rde/warren/controlplane"
	"github.com/warren-rde/warren/controlplane/store/backup"
	"github.com/warren-rde/warren/controlplane/store/datadir"
)

// stateFlags say in which of three places an installation keeps its state.
type stateFlags struct {
	dataDir    string
	etcd       etcdFlags
	kubernetes bool
	in         controlplane.Installation
}

func (s *stateFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&s.dataDir, "data-dir", "", "the `directory` of \"warrend up\" (default: ~/.warren)")
	flags.BoolVar(&s.kubernetes, "kubernetes", false, "the installation is in the kubeconfig's cluster")
	s.etcd.register(flags)
}

func (s *stateFlags) check() (err error) {
	switch external := len(s.etcd.Endpoints) > 0; {
	case s.kubernetes && (external || s.dataDir != ""), external && s.dataDir != "":
		return errors.New("give only one of --data-dir, --etcd-endpoints and --kubernetes")
	case s.kubernetes:
		return findCluster(&s.in, slog.Default())
	case external:
		return s.etcd.check(false)
	}
	s.dataDir, err = dataDirOr(s.dataDir)
	return err
}

func (s *stateFlags) withExternalEtcd(ctx context.Context, use func(*clientv3.Client) error) error {
	client, err := s.etcd.connect(ctx, false, slog.Default())
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

func backupCommand() *cobra.Command {
	var state stateFlags
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write all of an installation's state to a new file",
		Long: `Write all of an installation's state to a new file, or with - to standard output.
Warren can go on running. Workloads' files and volumes are not part of it.

The file has the installation's keys: whoever can read it controls Warren.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := errors.Join(state.check(), checkBackupTarget(args[0])); err != nil {
				return err
			}
			b, err := state.read(cmd.Context())
			if err != nil {
				return err
			}
			if err := writeBackup(b, args[0]); err != nil {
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

func (s *stateFlags) read(ctx context.Context) (b *backup.Backup, err error) {
	read := func(client *clientv3.Client) (err error) {
		b, err = backup.OfEtcd(ctx, client)
		return err
	}
	switch {
	case s.kubernetes:
		return backup.OfKubernetes(ctx, s.in)
	case s.dataDir != "":
		err = datadir.Read(ctx, s.dataDir, slog.Default(), read)
	default:
		err = s.withExternalEtcd(ctx, read)
	}
	return b, err
}

// checkBackupTarget also keeps "backup", typed for "restore", from destroying the last copy.
func checkBackupTarget(path string) error {
	if path == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
		return errors.New("standard output is a terminal; name a file, or pipe it somewhere")
	} else if _, err := os.Lstat(path); path != "-" && err == nil {
		return fmt.Errorf("%s exists; name a new file", path)
	}
	return nil
}

// writeBackup leaves a whole file or none.
func writeBackup(b *backup.Backup, path string) error {
	if path == "-" {
		return b.Write(os.Stdout)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // It matters only after another error.
	if err := b.Write(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

func restoreCommand() *cobra.Command {
	var state stateFlags
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup where no installation is yet",
		Long: `Put a backup, or with - the one on standard input, where no installation is yet:
a new data directory, an empty etcd, or a cluster before "helm install".

It never overwrites an installation. If it is interrupted, run it again.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			b, err := readBackup(args[0])
			if err != nil {
				return err
			}
			if err := errors.Join(b.Fits(state.kubernetes), state.check()); err != nil {
				return err
			}
			if err := state.restore(cmd.Context(), b); err != nil {
				return err
			}
			fmt.Fprintf(os.Stderr, "Restored %s. Revoke again any token that was revoked after that.\n", b)
			return nil
		},
	}
	state.register(cmd.Flags())
	return cmd
}

func readBackup(path string) (_ *backup.Backup, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	b, err := backup.Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return b, nil
}

func (s *stateFlags) restore(ctx context.Context, b *backup.Backup) error {
	switch {
	case s.kubernetes:
		return b.IntoKubernetes(ctx, s.in.REST)
	case s.dataDir == "":
		return s.withExternalEtcd(ctx, func(client *clientv3.Client) error { return b.IntoEtcd(ctx, client) })
	}
	dir, err := datadir.Open(ctx, s.dataDir, slog.Default())
	if err != nil {
		return err
	}
	return errors.Join(b.IntoEtcd(ctx, dir.Client), dir.Close())
}
