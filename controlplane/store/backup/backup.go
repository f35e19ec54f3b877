// Package backup copies all of an installation's lasting state to a file and back.
// docs/guides/backup.md describes the file.
package backup

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/warren-rde/warren/controlplane"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/kubestore"
	"github.com/warren-rde/warren/internal/version"
)

// format counts changes to the file that older programs cannot work with.
const format = 1

type header struct {
	Format int       `json:"warrenBackup"`
	Taken  time.Time `json:"taken"`
	By     string    `json:"by"`
}

// A Backup is held in memory. It has the keys of the installation.
type Backup struct {
	file struct {
		header
		Etcd       []store.Entry       `json:"etcd,omitempty"`
		Kubernetes *kubestore.Snapshot `json:"kubernetes,omitempty"`
	}
}

func begin() *Backup {
	b := new(Backup)
	b.file.header = header{format, time.Now().UTC().Truncate(time.Second), version.String()}
	return b
}

// OfEtcd reads an installation that runs without Kubernetes.
func OfEtcd(ctx context.Context, client *clientv3.Client) (_ *Backup, err error) {
	b := begin()
	b.file.Etcd, err = store.Export(ctx, client)
	return b, err
}

// OfKubernetes reads an installation in a cluster.
func OfKubernetes(ctx context.Context, in controlplane.Installation) (*Backup, error) {
	checked, err := kubestore.NewInstallation(in.Namespace, in.Name, in.Watched)
	if err != nil {
		return nil, err
	}
	client, err := dynamicClient(in.REST)
	if err != nil {
		return nil, err
	}
	b := begin()
	b.file.Kubernetes, err = kubestore.Export(ctx, client, checked)
	return b, err
}

// Fits fails unless this program can restore the backup to an installation of that kind.
// It lets a caller refuse a file before it makes a data directory or connects.
func (b *Backup) Fits(kubernetes bool) error {
	switch ofKubernetes := b.file.Kubernetes != nil; {
	case ofKubernetes && !kubernetes:
		return errors.New("this is a backup of an installation in Kubernetes; restore it with --kubernetes")
	case !ofKubernetes && kubernetes:
		return errors.New("this is a backup of an installation outside Kubernetes; restore it with --data-dir or --etcd-endpoints")
	case !kubernetes:
		return store.CheckEntries("the backup", b.file.Etcd)
	}
	return nil
}

// IntoEtcd restores into an etcd that holds no installation.
func (b *Backup) IntoEtcd(ctx context.Context, client *clientv3.Client) error {
	return store.Import(ctx, client, b.file.Etcd)
}

// IntoKubernetes restores under the installation's own namespace and name.
func (b *Backup) IntoKubernetes(ctx context.Context, config *rest.Config) error {
	client, err := dynamicClient(config)
	if err := errors.Join(err, b.Fits(true)); err != nil {
		return err
	}
	return b.file.Kubernetes.Import(ctx, client)
}

func dynamicClient(config *rest.Config) (dynamic.Interface, error) {
	bounded := rest.CopyConfig(config)
	bounded.Timeout = time.Minute
	return dynamic.NewForConfig(bounded)
}

// String says what the backup has, and from when.
func (b *Backup) String() string {
	what := fmt.Sprintf("%d keys", len(b.file.Etcd))
	if s := b.file.Kubernetes; s != nil {
		what = fmt.Sprintf("%d objects of the installation %s in the namespace %s", len(s.Secrets)+len(s.RDEAgents)+len(s.Records)+len(s.Templates), s.Name, s.Namespace)
	}
	return what + ", as of " + b.file.Taken.Format(time.RFC3339)
}

// Write writes the file.
func (b *Backup) Write(w io.Writer) error {
	packed := gzip.NewWriter(w)
	if err := json.NewEncoder(packed).Encode(b.file); err != nil {
		return err
	}
	return packed.Close()
}

// Read reads a whole file, and refuses one that is cut short, altered or too new.
func Read(r io.Reader) (*Backup, error) {
	packed, err := gzip.NewReader(r)
	if err != nil {
		return nil, fmt.Errorf("it is not a Warren backup: %w", err)
	}
	text, err := io.ReadAll(packed)
	if err != nil {
		return nil, fmt.Errorf("it is damaged or incomplete: %w", err)
	}
	// A newer format may give the other fields another shape.
	var found struct {
		Format int `json:"warrenBackup"`
	}
	if json.Unmarshal(text, &found) != nil || found.Format < 1 {
		return nil, errors.New("it is not a Warren backup")
	} else if found.Format > format {
		return nil, fmt.Errorf("it has format version %d, newer than this program's %d; upgrade warrend", found.Format, format)
	}
	b := new(Backup)
	if err := json.Unmarshal(text, &b.file); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	return b, nil
}
