// Package sshkeys keeps a workload's SSH keys in a marked block of an authorized_keys
// file, and leaves the rest of that file alone.
package sshkeys

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/tunnel"
)

// recheckInterval is how soon a failed write is tried again, and an edit of the block is undone.
const recheckInterval = 10 * time.Second

// A File is an authorized_keys file that Run keeps up to date.
type File struct {
	log     *slog.Logger
	path    string
	latest  atomic.Pointer[block]
	changed chan struct{}
}

// New checks that the file can be read, if it exists.
func New(log *slog.Logger, path string) (*File, error) {
	if strings.HasPrefix(path, "~") {
		return nil, fmt.Errorf(`--authorized-keys %s: the shell has not expanded "~"; use $HOME`, path)
	}
	if _, err := os.ReadFile(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("--authorized-keys: %w", err)
	}
	return &File{log: log, path: path, changed: make(chan struct{}, 1)}, nil
}

// Update takes the keys from the message of a gateway that accepted token. An older
// gateway sends no keys, which changes nothing. Update does not block.
func (f *File) Update(state tunnel.GatewayState, token string) {
	if state.SSHKeys != nil {
		f.set(&block{tunnel.Printable(state.Workload, 128), tokenComment(token), *state.SSHKeys})
	}
}

// Revoke removes the keys because a gateway has refused token. It does not block.
func (f *File) Revoke(token string) {
	empty := &block{token: tokenComment(token)}
	if last := f.latest.Load(); last != nil {
		empty.workload = last.workload
	}
	f.set(empty)
}

func (f *File) set(b *block) {
	f.latest.Store(b)
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

// Run writes the latest keys to the file until ctx ends.
func (f *File) Run(ctx context.Context) {
	var lastError string
	for tick := time.Tick(recheckInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-f.changed:
		case <-tick:
		}
		b := f.latest.Load()
		if b == nil {
			continue
		}
		wrote, err := b.writeTo(f.path)
		if err == nil && b.keys.Omitted > 0 {
			err = fmt.Errorf("the last %d are left out, as the keys are too long together", b.keys.Omitted)
		}
		if wrote {
			f.log.Info("SSH keys written", "file", f.path, "keys", len(b.keys.Lines))
		}
		if err != nil && err.Error() != lastError {
			f.log.Warn("cannot keep all SSH keys up to date", "file", f.path, "reason", err)
		}
		lastError = fmt.Sprint(err)
	}
}
