package logging

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"
)

// auditTimeout is how long an action waits for its record to be written.
const auditTimeout = 500 * time.Millisecond

var errStalled = fmt.Errorf("a record has waited for more than %v", auditTimeout)

// An Audit is the audit log. A record that its file does not take goes to the main log.
type Audit struct {
	*slog.Logger
	main *Writer
	// warnings is the main log's logger.
	warnings *slog.Logger
	diverted atomic.Int64
	failing  atomic.Bool
	// turn is held during a write to the file.
	turn chan struct{}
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
	a := &Audit{main: main, warnings: inMain, turn: make(chan struct{}, 1)}
	handler := auditHandler{audit: a, main: inMain.With("log", "audit").Handler()}
	if file != nil {
		handler.file = slog.NewJSONHandler(file, nil)
	}
	a.Logger = slog.New(handler)
	return a, nil
}

// auditLines gives records their own room in the main log's queue.
type auditLines struct{ main *Writer }

func (l auditLines) Write(line []byte) (int, error) {
	l.main.enqueue(line, true)
	return len(line), nil
}

type auditHandler struct {
	audit *Audit
	// file is nil if the audit log has none.
	file, main slog.Handler
}

func (auditHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h auditHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return h.with(func(inner slog.Handler) slog.Handler { return inner.WithAttrs(attrs) })
}

func (h auditHandler) WithGroup(name string) slog.Handler {
	return h.with(func(inner slog.Handler) slog.Handler { return inner.WithGroup(name) })
}

func (h auditHandler) with(change func(slog.Handler) slog.Handler) slog.Handler {
	if h.main = change(h.main); h.file != nil {
		h.file = change(h.file)
	}
	return h
}

// Handle waits briefly, so that a record is normally out before its action is acknowledged.
func (h auditHandler) Handle(ctx context.Context, record slog.Record) error {
	a := h.audit
	if h.file != nil {
		err := h.writeFile(ctx, record)
		switch failed := a.failing.Swap(err != nil); {
		case err == nil && failed:
			a.warnings.InfoContext(ctx, "the audit log is being written again")
		case err != nil && !failed:
			a.warnings.ErrorContext(ctx, "cannot write the audit log; its records go to this log until that works again", "error", err)
		}
		if err == nil {
			return nil
		}
		a.diverted.Add(1)
	}
	defer a.main.Flush(auditTimeout)
	return h.main.Handle(ctx, record)
}

// writeFile gives up after auditTimeout, however many records are ahead of this one.
func (h auditHandler) writeFile(ctx context.Context, record slog.Record) error {
	a, timeout := h.audit, time.After(auditTimeout)
	if a.failing.Load() && len(a.turn) > 0 {
		return errStalled
	}
	select {
	case a.turn <- struct{}{}:
	case <-timeout:
		return errStalled
	}
	record, done := record.Clone(), make(chan error, 1)
	go func() {
		err := h.file.Handle(ctx, record)
		<-a.turn
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-timeout:
		return errStalled
	}
}
