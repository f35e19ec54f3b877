// Package backup copies all of an installation's lasting state to a file and back.
// docs/guides/backup.md describes the file.
package backup

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/term"

	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/internal/atomicfile"
	"github.com/warren-rde/warren/internal/version"
)

// format counts changes to the file that older programs cannot work with.
const format = 1

// A Backup is the content of the file. It has the installation's private keys, and either
// Etcd or Kubernetes.
type Backup struct {
	Format int       `json:"warrenBackup"`
	Taken  time.Time `json:"taken"`
	By     string    `json:"by"`

	Etcd       []etcdstore.Entry   `json:"etcd,omitempty"`
	Kubernetes *kubestore.Snapshot `json:"kubernetes,omitempty"`
}

func newBackup() *Backup {
	return &Backup{Format: format, Taken: time.Now().UTC().Truncate(time.Second), By: version.String()}
}

// String says what the backup has, and from when.
func (b *Backup) String() string {
	what := fmt.Sprintf("%d keys", len(b.Etcd))
	if s := b.Kubernetes; s != nil {
		what = fmt.Sprintf("%d objects of the installation %s in the namespace %s", len(s.Secrets)+len(s.RDEAgents)+len(s.Records)+len(s.Templates), s.Name, s.Namespace)
	}
	return what + ", as of " + b.Taken.Format(time.RFC3339)
}

// CheckTarget says why a backup must not be written to a path, where "-" is standard
// output. It also keeps "backup", typed for "restore", from destroying the last copy.
func CheckTarget(path string) error {
	if path == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
		return errors.New("standard output is a terminal; name a file, or pipe it somewhere")
	} else if _, err := os.Lstat(path); path != "-" && err == nil {
		return fmt.Errorf("%s exists; name a new file", path)
	}
	_, err := os.Stat(filepath.Dir(path)) // A missing directory may be a volume that is not mounted.
	return err
}

// WriteFile leaves a whole file or none. The path "-" is standard output.
func (b *Backup) WriteFile(path string) error {
	var file bytes.Buffer
	packed := gzip.NewWriter(&file)
	if err := errors.Join(json.NewEncoder(packed).Encode(b), packed.Close()); err != nil {
		return err
	}
	if path == "-" {
		_, err := file.WriteTo(os.Stdout)
		return err
	}
	return atomicfile.Replace(path, file.Bytes(), 0o600)
}

// ReadFile reads a backup, where the path "-" is standard input. It refuses one that is cut
// short, altered or too new.
func ReadFile(path string) (_ *Backup, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	b, err := decode(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return b, nil
}

func decode(r io.Reader) (*Backup, error) {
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
	if err := json.Unmarshal(text, b); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	return b, nil
}
