// Package backup copies all of an installation's lasting state to a file and back.
// docs/guides/backup.md describes the file.
package backup

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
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
		Etcd       []etcdstore.Entry   `json:"etcd,omitempty"`
		Kubernetes *kubestore.Snapshot `json:"kubernetes,omitempty"`
	}
}

func newBackup() *Backup {
	b := new(Backup)
	b.file.header = header{format, time.Now().UTC().Truncate(time.Second), version.String()}
	return b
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
