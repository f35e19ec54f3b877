//go:build linux

package workspace

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/warren-rde/warren/internal/atomicfile"
	"github.com/warren-rde/warren/internal/setup"
)

// state is what outlasts a container. It is kept on the volume.
type state struct {
	// ID tells this workspace from a deleted one that left its volume.
	ID string `json:"id"`
	// Cloned and Inspected are digests of the URLs of the clone and of the checkout for inspection.
	Cloned    string `json:"cloned,omitempty"`
	Inspected string `json:"inspected,omitempty"`

	// The other fields count only for this value of Rebuild.
	Rebuild string `json:"rebuild,omitempty"`
	// User is the one that devcontainer.json named when it could last be read.
	User  string      `json:"user,omitempty"`
	Label *imageLabel `json:"label,omitempty"`
	// Outcomes has the commands that are not to run again.
	Outcomes map[string]outcome `json:"outcomes,omitempty"`
}

func (w *workspace) directory() string {
	return filepath.Clean(cmp.Or(w.spec.Directory, setup.DefaultDirectory))
}

func (w *workspace) stateDir() string { return filepath.Join(w.directory(), ".warren") }

// makeStateDir makes the directory writable for all, because the next container may have another user.
func (w *workspace) makeStateDir() error {
	if _, err := os.Stat(w.stateDir()); err == nil {
		return nil
	}
	if err := os.MkdirAll(w.stateDir(), 0o755); err != nil { //nolint:gosec // As above.
		return err
	}
	return os.Chmod(w.stateDir(), 0o777) //nolint:gosec // As above.
}

func (w *workspace) loadState() {
	var s state
	data, _ := os.ReadFile(filepath.Join(w.stateDir(), "state.json"))
	if json.Unmarshal(data, &s) != nil || s.ID != w.spec.ID {
		s = state{ID: w.spec.ID}
	}
	if s.Rebuild != w.spec.Rebuild {
		s.Rebuild, s.User, s.Label, s.Outcomes = w.spec.Rebuild, "", nil, nil
	}
	w.state = s
}

// saveState only logs a failure. Without the state, the next container does some work again.
func (w *workspace) saveState() {
	data, _ := json.Marshal(w.state) // It has only strings.
	err := w.makeStateDir()
	if err == nil {
		err = atomicfile.Replace(filepath.Join(w.stateDir(), "state.json"), data, 0o644)
	}
	if err != nil && w.spec.Repo != "" {
		w.log.Printf("cannot remember what has been done: %v", err)
	}
}

func digest(parts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// A journal lists what has been done, in a file if it has one.
type journal struct {
	mu     sync.Mutex
	file   *os.File
	counts map[string]int
}

func newJournal(file *os.File) *journal {
	j := &journal{file: file, counts: map[string]int{}}
	if file != nil {
		data, _ := io.ReadAll(io.NewSectionReader(file, 0, 1<<20))
		for entry := range strings.FieldsSeq(string(data)) {
			j.counts[entry]++
		}
	}
	return j
}

// openContainerJournal keeps the journal in the container's own file system if it can, so that it
// goes when whatever the commands have installed goes.
func (w *workspace) openContainerJournal() *journal {
	dirs := []string{cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "/tmp", w.stateDir()}
	if w.contained() {
		dirs = append([]string{"/var/lib", "/etc"}, dirs...)
	}
	name := ".warren-setup-" + digest(w.spec.ID, w.spec.Rebuild, strconv.Itoa(os.Getuid()))
	for _, create := range []int{0, os.O_CREATE} {
		for _, dir := range dirs {
			if file, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_APPEND|create, 0o600); err == nil {
				return newJournal(file)
			}
		}
	}
	return newJournal(w.config.Scratch)
}

// count returns how often something has been added.
func (j *journal) count(what ...string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.counts[digest(what...)]
}

func (j *journal) add(what ...string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.counts[digest(what...)]++
	if j.file != nil {
		fmt.Fprintln(j.file, digest(what...)) // On a full disk the step is done again.
	}
}
