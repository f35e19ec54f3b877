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

// An Audit is the audit log. A record that cannot be written to its file goes to the main log.
type Audit struct {
	*slog.Logger
	main *Writer
	// warnings is the main log's logger.
	warnings *slog.Logger
	diverted atomic.Int64
	failing  atomic.Bool
	// fileLock is held during a write to the file. It is a channel so that waiting can time out.
	fileLock chan struct{}
}

// Diverted returns how many records have gone to the main log in place of the file.
func (a *Audit) Diverted() int64 { return a.diverted.Load() }

// Lost returns how many records could not be written to the main log either.
func (a *Audit) Lost() int64 { return a.main.lostAudit.Load() }

// Audit returns the audit log. Its file stays open until the process ends.
func (f *Flags) Audit() (*Audit, error) {
	if f.auditFile == "" {
		return f.newAudit(nil, Stderr)
	}
	file, err := openForAppend(f.auditFile)
	if err != nil {
		return nil, fmt.Errorf("--audit-log: %w", err)
	}
	return f.newAudit(file, Stderr)
}

func (f *Flags) newAudit(file io.Writer, main *Writer) (*Audit, error) {
	inMain, err := f.logger(auditWriter{main}, slog.LevelInfo)
	if err != nil {
		return nil, err
	}
	a := &Audit{main: main, warnings: inMain, fileLock: make(chan struct{}, 1)}
	handler := auditHandler{audit: a, file: slog.DiscardHandler, main: inMain.With("log", "audit").Handler()}
	if file != nil {
		handler.file = slog.NewJSONHandler(file, nil)
	}
	a.Logger = slog.New(handler)
	return a, nil
}

// An auditWriter writes to the main log under the larger queue limit of audit records.
type auditWriter struct{ main *Writer }

func (l auditWriter) Write(line []byte) (int, error) {
	l.main.enqueue(line, true)
	return len(line), nil
}

type auditHandler struct {
	audit *Audit
	// file is slog.DiscardHandler if the audit log has no file.
	file, main slog.Handler
}

func (auditHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h auditHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return auditHandler{h.audit, h.file.WithAttrs(attrs), h.main.WithAttrs(attrs)}
}

func (h auditHandler) WithGroup(name string) slog.Handler {
	return auditHandler{h.audit, h.file.WithGroup(name), h.main.WithGroup(name)}
}

// Handle waits briefly for the write, so that a record is normally written before its action is
// acknowledged.
func (h auditHandler) Handle(ctx context.Context, record slog.Record) error {
	a := h.audit
	if h.file != slog.DiscardHandler {
		err := h.writeFile(ctx, record)
		wasFailing := a.failing.Swap(err != nil)
		if err == nil {
			if wasFailing {
				a.warnings.InfoContext(ctx, "the audit log is being written again")
			}
			return nil
		}
		if !wasFailing {
			a.warnings.ErrorContext(ctx, "cannot write the audit log; its records go to this log until that works again", "error", err)
		}
		a.diverted.Add(1)
	}
	defer a.main.Flush(auditTimeout)
	return h.main.Handle(ctx, record)
}

// writeFile gives up after auditTimeout, however many records are ahead of this one.
func (h auditHandler) writeFile(ctx context.Context, record slog.Record) error {
	a, timeout := h.audit, time.After(auditTimeout)
	if a.failing.Load() && len(a.fileLock) > 0 {
		return errStalled
	}
	select {
	case a.fileLock <- struct{}{}:
	case <-timeout:
		return errStalled
	}
	record, done := record.Clone(), make(chan error, 1)
	go func() {
		err := h.file.Handle(ctx, record)
		<-a.fileLock
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-timeout:
		return errStalled
	}
}
