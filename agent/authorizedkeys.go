package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/warren-rde/warren/internal/tunnel"
)

// keysRecheck is how soon a write that failed is tried again, and an edit of the block undone.
const keysRecheck = 10 * time.Second

// A keyFile keeps a workload's SSH keys in a block of an authorized_keys file.
type keyFile struct {
	log     *slog.Logger
	path    string
	latest  atomic.Pointer[keyBlock]
	changed chan struct{}
}

// A keyBlock is named for its workload, as several agents may share a file. It also names the
// token, by a digest, for an agent that is refused before it has learnt of its workload.
type keyBlock struct {
	workload string // empty for whichever block has the token
	token    string
	keys     tunnel.SSHKeys
}

// newKeyFile returns nil for no path.
func newKeyFile(log *slog.Logger, path string) (*keyFile, error) {
	if path == "" {
		return nil, nil
	}
	if strings.HasPrefix(path, "~") {
		return nil, fmt.Errorf(`--authorized-keys %s: the shell has not expanded "~"; use $HOME`, path)
	}
	if _, err := os.ReadFile(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("--authorized-keys: %w", err)
	}
	return &keyFile{log: log, path: path, changed: make(chan struct{}, 1)}, nil
}

// take does not block. A gateway that sends no keys, being older, changes nothing.
func (f *keyFile) take(state tunnel.GatewayState, token string) {
	if f != nil && state.SSHKeys != nil {
		f.set(&keyBlock{tunnel.Printable(state.Workload, 128), tokenLine(token), *state.SSHKeys})
	}
}

// withdraw removes the keys, because a token has been refused. It does not block.
func (f *keyFile) withdraw(token string) {
	if f != nil {
		f.set(&keyBlock{workload: cmp.Or(f.latest.Load(), new(keyBlock)).workload, token: tokenLine(token)})
	}
}

func tokenLine(token string) string {
	digest := sha256.Sum256([]byte("authorized_keys " + token))
	return fmt.Sprintf("# For the agent token with the digest %x", digest[:6])
}

func (f *keyFile) set(block *keyBlock) {
	f.latest.Store(block)
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

func (f *keyFile) run(ctx context.Context) {
	var complaint string
	for tick := time.Tick(keysRecheck); ; {
		select {
		case <-ctx.Done():
			return
		case <-f.changed:
		case <-tick:
		}
		block := f.latest.Load()
		if block == nil {
			continue
		}
		wrote, err := block.writeTo(f.path)
		if err == nil && block.keys.Omitted > 0 {
			err = fmt.Errorf("the last %d are left out, as the keys are too long together", block.keys.Omitted)
		}
		if wrote {
			f.log.Info("SSH keys written", "file", f.path, "keys", len(block.keys.Lines))
		}
		if err != nil && err.Error() != complaint {
			f.log.Warn("cannot keep all SSH keys up to date", "file", f.path, "reason", err)
		}
		complaint = fmt.Sprint(err)
	}
}

const beginMarker = "# BEGIN Warren "

// workloadIn returns the name of the block that has b's token, or "".
func (b *keyBlock) workloadIn(text string) string {
	var previous string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if workload, ok := strings.CutPrefix(previous, beginMarker); ok && line == b.token {
			return workload
		}
		previous = line
	}
	return ""
}

// splice returns a file's text with the block in place of its earlier version, or at the end.
func (b *keyBlock) splice(text string) (string, error) {
	workload := cmp.Or(b.workload, b.workloadIn(text))
	if workload == "" {
		return text, nil
	}
	begin, end := beginMarker+workload, "# END Warren "+workload
	var block string
	for _, line := range b.keys.Lines {
		line = strings.TrimSpace(line)
		if !strings.HasPrefix(line, "#") && !strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			block += line + "\n"
		}
	}
	if block != "" {
		block = begin + "\n" + b.token + "\n" + block + end + "\n"
	}

	// Without both markers there is no telling which keys are the user's own.
	errDamaged := fmt.Errorf("the lines %q and %q must come as a pair; mend the file", begin, end)
	var out strings.Builder
	inside := false
	for line := range strings.Lines(text) {
		switch marker := strings.TrimSpace(line); {
		case marker == begin && inside, marker == end && !inside:
			return "", errDamaged
		case marker == begin, marker == end:
			out.WriteString(block)
			inside, block = !inside, ""
		case !inside:
			out.WriteString(line)
		}
	}
	if inside {
		return "", errDamaged
	}
	if block != "" && text != "" && !strings.HasSuffix(text, "\n") {
		block = "\n" + block
	}
	return out.String() + block, nil
}
