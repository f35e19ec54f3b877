package backup

import (
	"context"
	"errors"
	"log/slog"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/store/datadir"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
)

// A Location is where an installation keeps its state.
type Location interface {
	// Backup reads the installation, which may be running.
	Backup(context.Context) (*Backup, error)
	// Restore puts a backup where no installation is yet. It refuses a backup of the
	// wrong kind before it makes a directory or connects.
	Restore(context.Context, *Backup) error
}

// DataDir is the directory of "warrend up".
type DataDir string

// Backup implements Location.
func (d DataDir) Backup(ctx context.Context) (*Backup, error) {
	b := newBackup()
	return b, datadir.Read(ctx, string(d), slog.Default(), func(client *clientv3.Client) (err error) {
		b.Etcd, err = etcdstore.Export(ctx, client)
		return err
	})
}

// Restore implements Location.
func (d DataDir) Restore(ctx context.Context, b *Backup) error {
	if err := b.checkForEtcd(); err != nil {
		return err
	}
	dir, err := datadir.Open(ctx, string(d), slog.Default())
	if err != nil {
		return err
	}
	return errors.Join(etcdstore.Import(ctx, dir.Client, b.Etcd), dir.Close())
}

// Etcd is an etcd in another process, of an installation that runs without Kubernetes.
type Etcd clientv3.Config

// Backup implements Location.
func (e Etcd) Backup(ctx context.Context) (*Backup, error) {
	client, err := etcdstore.Connect(clientv3.Config(e))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	b := newBackup()
	b.Etcd, err = etcdstore.Export(ctx, client)
	return b, err
}

// Restore implements Location.
func (e Etcd) Restore(ctx context.Context, b *Backup) error {
	if err := b.checkForEtcd(); err != nil {
		return err
	}
	client, err := etcdstore.Connect(clientv3.Config(e))
	if err != nil {
		return err
	}
	defer client.Close()
	return etcdstore.Import(ctx, client, b.Etcd)
}

func (b *Backup) checkForEtcd() error {
	if b.Kubernetes != nil {
		return errors.New("this is a backup of an installation in Kubernetes; restore it with --kubernetes")
	}
	return etcdstore.CheckEntries("the backup", b.Etcd)
}

// Kubernetes is an installation in the kubeconfig's cluster.
type Kubernetes struct{ kubestore.Installation }

// Backup implements Location.
func (k Kubernetes) Backup(ctx context.Context) (_ *Backup, err error) {
	if err := k.FindCluster(slog.Default()); err != nil {
		return nil, err
	}
	b := newBackup()
	b.Kubernetes, err = kubestore.Export(ctx, k.Installation)
	return b, err
}

// Restore implements Location. It restores under the backup's own namespace and name.
func (k Kubernetes) Restore(ctx context.Context, b *Backup) error {
	if b.Kubernetes == nil {
		return errors.New("this is a backup of an installation outside Kubernetes; restore it with --data-dir or --etcd-endpoints")
	}
	if err := k.FindCluster(slog.Default()); err != nil {
		return err
	}
	return b.Kubernetes.Import(ctx, k.REST)
}
