package docker

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
)

// A restored backup or a copy of the data directory has the installation's label, but lacks the
// RDEAgents that were made since. So the absence of an RDEAgent is never a reason to remove a
// container. Only a deletion that this server has seen is.

// deletionsDir, in the data directory, has a file for each workload whose clean-up is not finished.
const deletionsDir = "deleted-workloads"

// A deletion is the end of an RDEAgent, or of its workloadContainer.
type deletion struct {
	UID types.UID `json:"uid"`
	// Volumes are those with reclaimPolicy: Delete.
	Volumes []string `json:"volumes,omitempty"`
}

func (w *worker) deletionsFile() string {
	return filepath.Join(w.runtime.config.DataDir, deletionsDir, w.prefix)
}

func (w *worker) loadDeletions() {
	data, _ := os.ReadFile(w.deletionsFile()) // Without a whole file, nothing is removed.
	if json.Unmarshal(data, &w.deletions) != nil {
		w.deletions = nil
	}
}

// setDeletions needs Runtime.mu.
func (w *worker) setDeletions(deletions []deletion) {
	w.deletions = deletions
	var err error
	if file := w.deletionsFile(); len(deletions) == 0 {
		err = os.Remove(file)
	} else if err = os.MkdirAll(filepath.Dir(file), 0o700); err == nil {
		err = os.WriteFile(file, runtime.Encode(deletions), 0o600)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		w.term.Logger.Warn("cannot record a workload's deletion", "rdeagent", w.name.String(), "error", err)
	}
}

// dropDeletions needs Runtime.mu.
func (w *worker) dropDeletions(drop func(deletion) bool) {
	if slices.ContainsFunc(w.deletions, drop) {
		w.setDeletions(slices.DeleteFunc(slices.Clone(w.deletions), drop))
	}
}

// noteDeletion compares the RDEAgent that is about to be wanted with the last. It needs Runtime.mu.
func (w *worker) noteDeletion(next *crds.RDEAgent) {
	if next != nil {
		// An RDEAgent that exists keeps its volumes, and one that is managed again keeps its containers.
		w.dropDeletions(func(d deletion) bool { return d.UID == next.UID && (manages(next) || len(d.Volumes) > 0) })
	}
	if w.want == nil || w.want.Agent == nil {
		return
	}
	switch last := w.want.Agent; {
	case next == nil || next.UID != last.UID:
		w.setDeletions(append(slices.Clone(w.deletions), deletion{last.UID, w.runtime.reclaimed(last)}))
	case manages(last) && !manages(next):
		w.setDeletions(append(slices.Clone(w.deletions), deletion{UID: last.UID}))
	}
}

// finishDeletions forgets those that the present sync began with.
func (w *worker) finishDeletions(done []deletion) {
	w.runtime.mu.Lock()
	defer w.runtime.mu.Unlock()
	w.dropDeletions(func(d deletion) bool {
		return slices.ContainsFunc(done, func(e deletion) bool { return d.UID == e.UID && slices.Equal(d.Volumes, e.Volumes) })
	})
}

func isDeleted(c *containerState, deletions []deletion) bool {
	return slices.ContainsFunc(deletions, func(d deletion) bool { return string(d.UID) == c.labels[uidLabel] })
}

// dataDir is the value of dataDirLabel.
func (r *Runtime) dataDir() string {
	dir, err := filepath.Abs(r.config.DataDir)
	if err != nil {
		return r.config.DataDir
	}
	return dir
}

// isOtherCopy reports whether dir is another data directory that still exists. One that has been
// moved leaves its containers to this server.
func (r *Runtime) isOtherCopy(dir string) bool {
	if dir == "" || dir == r.dataDir() {
		return false
	}
	theirs, err := os.Stat(dir)
	ours, _ := os.Stat(r.config.DataDir) // If it fails, the two are not the same.
	return !errors.Is(err, fs.ErrNotExist) && !os.SameFile(theirs, ours)
}

// madeElsewhere returns the other data directory whose server has made the containers, or "".
func (r *Runtime) madeElsewhere(all containers) string {
	if agent := all.withRole(roleAgent); agent != nil && r.isOtherCopy(agent.labels[dataDirLabel]) {
		return agent.labels[dataDirLabel]
	}
	return ""
}

// notOwned returns why the workload's containers must be left as they are, or nil.
func (w *worker) notOwned(agent *crds.RDEAgent, deletions []deletion) *runtime.Problem {
	// This is remembered, because the other server has no containers for a moment when it rebuilds.
	if w.otherCopy = cmp.Or(w.runtime.madeElsewhere(w.containers), w.otherCopy); w.runtime.isOtherCopy(w.otherCopy) {
		return runtime.Problemf(runtime.ReasonNotOwned, "Its containers belong to the copy of this installation in %s. "+
			`If that is no longer used, move or delete it, and then rebuild the workload. If this server may not look there, `+
			`run "%s" and restart the server. The volumes stay`, w.otherCopy, w.removalCommand())
	}
	unknown := w.containers.first(func(c *containerState) bool {
		return !isDeleted(c, deletions) && (!manages(agent) || c.labels[uidLabel] != string(agent.UID))
	})
	if unknown == nil {
		return nil
	}
	return runtime.Problemf(runtime.ReasonNotOwned, "The engine has containers of a workload with this name that the server does not know, as after a restore. "+
		`Copy out what you need, and remove them with "%s". Their volumes stay`, w.removalCommand())
}

// removalCommand is what an administrator runs to remove all of the workload's containers.
func (w *worker) removalCommand() string {
	return "docker rm -f $(docker ps -aqf name=" + w.runtime.containerName(w.name, "") + ")"
}

// leaveAlone tells the administrator, once, of containers that may belong to no RDEAgent and so show in no status.
func (w *worker) leaveAlone(why *runtime.Problem) {
	if w.leftAlone != why.Error() {
		w.leftAlone = why.Error()
		w.term.Logger.Warn("leaving a workload's containers as they are", "rdeagent", w.name.String(), "reason", why)
	}
}
