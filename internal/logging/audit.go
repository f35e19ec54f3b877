package logging

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"
)

// auditTimeout is how long an action waits for its record to be written.
const auditTimeout = 500 * time.Millisecond

var errStalled = errors.New("an earlier write has not returned")

// An Audit is the audit log. A record that its file does not take goes to the main log.
type Audit struct {
	*slog.Logger
	main *Writer
	// warnings is the main log's logger.
	warnings *slog.Logger
	diverted atomic.Int64
	failing  atomic.Bool
}

// Diverted returns how many records have gone to the main log in place of the file.
func (a *Audit) Diverted() int64 { return a.diverted.Load() }

// Lost returns how many records the main log has not taken either.
func (a *Audit) Lost() int64 { return a.main.lostAudit.Load() }

// Audit returns the audit log. Its file stays open until the process ends.
func (f *Flags) Audit() (*Audit, error) {
	if f.auditFile == "" {
		return f.newAudit(nil, Stderr)
	}
	file, err := openLines(f.auditFile)
	if err != nil {
		return nil, fmt.Errorf("--audit-log: %w", err)
	}
	return f.newAudit(file, Stderr)
}

func (f *Flags) newAudit(file io.Writer, main *Writer) (*Audit, error) {
	inMain, err := f.logger(auditLines{main}, slog.LevelInfo)
	if err != nil {
		return nil, err
	}
	a := &Audit{Logger: inMain.With("log", "audit"), main: main, warnings: inMain}
	if file != nil {
		a.Logger = slog.New(auditHandler{a, slog.NewJSONHandler(&timeoutWriter{out: file}, nil), a.Handler()})
	}
	return a, nil
}

// auditLines waits briefly for each record, so that it is out before the action is acknowledged.
type auditLines struct{ main *Writer }

func (l auditLines) Write(line []byte) (int, error) {
	l.main.enqueue(line, true)
	l.main.Flush(auditTimeout)
	return len(line), nil
}

type auditHandler struct {
	audit      *Audit
	file, main slog.Handler
}

func (auditHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h auditHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return auditHandler{h.audit, h.file.WithAttrs(attrs), h.main.WithAttrs(attrs)}
}

func (h auditHandler) WithGroup(name string) slog.Handler {
	return auditHandler{h.audit, h.file.WithGroup(name), h.main.WithGroup(name)}
}

func (h auditHandler) Handle(ctx context.Context, record slog.Record) error {
	a, err := h.audit, h.file.Handle(ctx, record)
	if failed := a.failing.Swap(err != nil); err == nil {
		if failed {
			a.warnings.InfoContext(ctx, "the audit log is being written again")
		}
		return nil
	} else if !failed {
		a.warnings.ErrorContext(ctx, "cannot write the audit log; its records go to this log until that works again", "error", err)
	}
	a.diverted.Add(1)
	return h.main.Handle(ctx, record)
}

// A timeoutWriter gives up on a write that hangs, and fails until that has returned.
// Its writes must not overlap.
type timeoutWriter struct {
	out     io.Writer
	pending chan error
}

func (w *timeoutWriter) Write(line []byte) (int, error) {
	if w.pending != nil && len(w.pending) == 0 {
		return 0, errStalled
	}
	line, done := bytes.Clone(line), make(chan error, 1)
	go func() {
		_, err := w.out.Write(line)
		done <- err
	}()
	select {
	case err := <-done:
		w.pending = nil
		return len(line), err
	case <-time.After(auditTimeout):
		w.pending = done
		return 0, fmt.Errorf("a write has taken more than %v", auditTimeout)
	}
}
