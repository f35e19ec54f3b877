package logging

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren-rde/warren/test/must"
)

// A disk takes as many bytes as it has room for. While stalled is open, writes hang.
type disk struct {
	stalled chan struct{}

	mu   sync.Mutex
	room int
	data bytes.Buffer
}

func (d *disk) Write(p []byte) (int, error) {
	if d.stalled != nil {
		<-d.stalled
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	n, _ := d.data.Write(p[:min(len(p), d.room)])
	d.room -= n
	if n < len(p) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func (d *disk) setRoom(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.room = n
}

func (d *disk) String() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.data.String()
}

func TestStalledReaderDropsLinesWithoutBlocking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lines = 3 * maxQueued / 1024
		out := &disk{room: 1 << 30, stalled: make(chan struct{})}
		w, began := NewWriter(out), time.Now()
		for range lines {
			must.Get(io.WriteString(w, strings.Repeat("x", 1023)+"\n"))(t)
		}
		audit := must.Get((&Flags{format: "text"}).newAudit(nil, w))(t)
		for range 10 {
			audit.Info("kept")
		}
		w.Flush(ExitTimeout)
		if took := time.Since(began); took != ExitTimeout {
			t.Errorf("all of it took %v", took)
		}
		close(out.stalled)
		synctest.Wait()
		written := strings.Count(out.String(), "x\n")
		if written != maxQueued/1024 || w.Dropped() != int64(lines-written) || strings.Count(out.String(), "msg=kept") != 10 || audit.Lost() != 0 {
			t.Errorf("of %d lines, %d were written and %d dropped, and %d audit records were lost", lines, written, w.Dropped(), audit.Lost())
		}
	})
}

func TestAuditRecordsGoToTheMainLog(t *testing.T) {
	for name, file := range map[string]*disk{"full": {room: 20}, "stalled": {room: 1 << 20}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if name == "stalled" {
					file.stalled = make(chan struct{})
				}
				main := &disk{room: 1 << 20}
				audit := must.Get((&Flags{format: "text"}).newAudit(&lineWriter{out: file}, NewWriter(main)))(t)
				audit.Info("first")
				audit.With("by", "alice").Info("second")
				file.setRoom(1 << 20)
				if file.stalled != nil {
					close(file.stalled)
				}
				synctest.Wait()
				audit.Info("third")
				synctest.Wait()

				for _, want := range []string{"msg=first log=audit", "msg=second log=audit by=alice", "level=ERROR", "being written again"} {
					if strings.Count(main.String(), want) != 1 {
						t.Errorf("the main log should have %q once: %s", want, main)
					}
				}
				if lines := strings.Split(file.String(), "\n"); len(lines) != 3 || !strings.HasPrefix(lines[1], `{"time"`) || !strings.Contains(lines[1], "third") {
					t.Errorf("the file has %q", lines)
				}
				if audit.Diverted() != 2 || audit.Lost() != 0 {
					t.Errorf("%d were diverted and %d lost", audit.Diverted(), audit.Lost())
				}
			})
		})
	}
}

func TestPartialLineOfAnEarlierProcessIsEnded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	must.Do(t, os.WriteFile(path, []byte("whole\ntor"), 0o600))
	must.Get(must.Get(openForAppend(path))(t).Write([]byte("next\n")))(t)
	if got := string(must.Get(os.ReadFile(path))(t)); got != "whole\ntor\nnext\n" {
		t.Errorf("the file has %q", got)
	}
}

type slowDisk struct{}

func (slowDisk) Write(p []byte) (int, error) {
	time.Sleep(auditTimeout * 3 / 5)
	return len(p), nil
}

func TestSlowAuditLogDelaysCallersOnlyBriefly(t *testing.T) {
	for _, file := range []io.Writer{nil, slowDisk{}} {
		synctest.Test(t, func(t *testing.T) {
			main := NewWriter(slowDisk{})
			audit, began := must.Get((&Flags{format: "text"}).newAudit(file, main))(t), time.Now()
			var callers sync.WaitGroup
			for range 100 {
				callers.Go(func() { audit.Info("connected") })
			}
			callers.Wait()
			if time.Since(began) > 2*auditTimeout {
				t.Errorf("the last caller waited for %v", time.Since(began))
			}
			main.Flush(time.Hour)
		})
	}
}
