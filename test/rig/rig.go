// Package rig runs Warren's real programs for tests and benchmarks. It knows
// them only by their public contract: flags, files, ports and output.
//
// A Rig owns everything that it starts, and Close ends it all. Nothing here
// asks DNS: clients dial addresses and set host names themselves.
package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Timeout bounds every wait for something that should happen. It is generous
// because only a failing run ever reaches it.
const Timeout = 90 * time.Second

// A Rig is a scratch directory with the processes, relays and ports that
// belong to it. It is safe for concurrent use.
type Rig struct {
	// Bin holds warrend, warren and warren-agent.
	Bin string
	// Dir is removed by Close. It is also the programs' home directory.
	Dir string

	mu        sync.Mutex
	processes []*Process
	cleanups  []func()
}

// New returns a rig for the programs in bin, which Build provides.
func New(bin string) (*Rig, error) {
	dir, err := os.MkdirTemp("", "warren-rig-")
	if err != nil {
		return nil, err
	}
	return &Rig{Bin: bin, Dir: dir}, nil
}

// Close ends everything that the rig started, last first. It fails if any
// program reported a data race or a panic.
func (r *Rig) Close() error {
	r.mu.Lock()
	cleanups, processes := r.cleanups, r.processes
	r.cleanups, r.processes = nil, nil
	r.mu.Unlock()

	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	var errs []error
	for _, p := range processes {
		errs = append(errs, findCrash(p.Name, p.Log()))
	}
	return errors.Join(append(errs, os.RemoveAll(r.Dir))...)
}

// Logs returns the last lines that each process wrote.
func (r *Rig) Logs(lines int) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var b strings.Builder
	for _, p := range r.processes {
		fmt.Fprintf(&b, "--- %s (pid %d)\n%s\n", p.Name, p.PID(), tail(p.Log(), lines))
	}
	return b.String()
}

// WriteFile writes a private file in a new directory and returns its path.
func (r *Rig) WriteFile(name string, data []byte) (string, error) {
	dir, err := os.MkdirTemp(r.Dir, "")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	return path, os.WriteFile(path, data, 0o600)
}

// Cleanup registers a function for Close to call.
func (r *Rig) Cleanup(cleanup func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, cleanup)
}

// Poll calls check until it returns nil, and gives up with check's last error
// after the timeout.
func Poll(timeout time.Duration, check func() error) error {
	deadline := time.Now().Add(timeout)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil || errors.Is(err, ErrExited) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %v: %w", timeout, err)
		}
		time.Sleep(pause)
	}
}

// findCrash returns the first race report or panic in a program's output.
func findCrash(name, output string) error {
	for _, mark := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: ", "http: panic serving", "http2: panic serving"} {
		if i := strings.Index("\n"+output, mark); i >= 0 {
			report := output[max(i-1, 0):]
			return fmt.Errorf("%s: %s", name, report[:min(len(report), 8<<10)])
		}
	}
	return nil
}

func tail(text string, n int) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	return strings.Join(lines[max(len(lines)-n, 0):], "\n")
}
