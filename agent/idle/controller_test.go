package idle

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren-rde/warren/agent/ports"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/test/must"
)

const ttl = 10 * time.Minute

// A pod is a Controller without a command, in a bubble of fake time.
type pod struct {
	*Controller
	t       *testing.T
	policy  tunnel.SleepOrder
	reports atomic.Int64
	notice  atomic.Pointer[NoticeFunc]
}

func inPod(t *testing.T, quietBelow int64, test func(*testing.T, *pod)) {
	synctest.Test(t, func(t *testing.T) {
		log, activity := slog.New(slog.DiscardHandler), NewActivity()
		p := &pod{
			Controller: NewController(log, must.Value(ports.New(ports.Config{Logger: log})), activity, nil), t: t,
			policy: tunnel.SleepOrder{Pod: true, IdleMillis: ttl.Milliseconds(), QuietBelow: quietBelow},
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		p.SetNotice(func(text string) int { return (*p.notice.Load())(text) })
		p.notice.Store(new(NoticeFunc(func(string) int { return 0 })))
		go p.Run(ctx, nil)
		p.submit(tunnel.StepWake, 0)
		go func() {
			for ; ; p.reports.Add(1) {
				_, changed := p.Report()
				select {
				case <-changed:
				case <-ctx.Done():
					return
				}
			}
		}()
		test(t, p)
	})
}

func (p *pod) submit(step tunnel.SleepStep, epoch uint64) {
	p.policy.Step, p.policy.Epoch = step, epoch
	p.Submit(&p.policy)
	time.Sleep(closeGrace)
	synctest.Wait()
}

func (p *pod) after(d time.Duration, want tunnel.SleepState) *tunnel.SleepReport {
	p.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	report, _ := p.Report()
	if report.State != want {
		p.t.Fatalf("the report is %+v, want %s", report, want)
	}
	return report
}

type connection struct {
	atomic.Int64
	onRead func()
}

func (c *connection) OnRead(f func()) { c.onRead = f }

func (c *connection) BytesTransferred() int64 { return c.Load() }

func (p *pod) connect() *connection {
	c := new(connection)
	p.activity.Opened(c)
	return c
}

func TestIdleTimeBeginsWhenUseEnds(t *testing.T) {
	inPod(t, 0, func(t *testing.T, p *pod) {
		p.after(ttl-time.Second, tunnel.Idle)
		c := p.connect()
		p.after(3*ttl, tunnel.Busy)
		p.activity.Closed(c)
		// A report holds no time of day: this clock is in the year 2000.
		if idle := p.after(time.Minute, tunnel.Idle).IdleMillis; idle != time.Minute.Milliseconds() {
			t.Errorf("idle for %d ms, want a minute", idle)
		}
		p.after(ttl-time.Minute-time.Second, tunnel.Idle)
		p.after(3*time.Second, tunnel.Due)
	})
}

func TestUseSinceDueRefusesSleep(t *testing.T) {
	inPod(t, 0, func(t *testing.T, p *pod) {
		p.after(ttl+3*time.Second, tunnel.Due)
		p.activity.Closed(p.connect())
		p.submit(tunnel.StepAsk, 1)
		if report := p.after(0, tunnel.Busy); report.Epoch != 1 || report.Note != reasonConnections {
			t.Errorf("the refusal is %+v", report)
		}
		p.after(ttl+3*time.Second, tunnel.Due)
		p.submit(tunnel.StepAsk, 1) // A repetition.
		p.after(0, tunnel.Due)
		p.policy.InUse = true
		p.submit(tunnel.StepAsk, 2)
		p.after(0, tunnel.Busy)
	})
}

func TestHoldAndSleepExcludeEachOther(t *testing.T) {
	inPod(t, 0, func(t *testing.T, p *pod) {
		release, err := p.activity.Hold("make")
		if err != nil {
			t.Fatal(err)
		}
		p.policy.Now = true
		p.submit(tunnel.StepAsk, 1)
		if note := p.after(3*ttl, tunnel.Busy).Note; !strings.Contains(note, `"make"`) {
			t.Errorf("the note is %q", note)
		}
		release()
		p.submit(tunnel.StepAsk, 2)
		p.after(0, tunnel.Dormant)
		if _, err := p.activity.Hold("make"); !errors.Is(err, errDormant) {
			t.Errorf("a hold of a dormant workload: %v", err)
		}
		p.submit(tunnel.StepWake, 2) // The announcement is taken back.
		if _, err := p.activity.Hold("make"); err != nil {
			t.Error(err)
		}
	})
}

func TestDyingPodNeverServesAgain(t *testing.T) {
	inPod(t, 0, func(_ *testing.T, p *pod) {
		p.after(ttl+3*time.Second, tunnel.Due)
		p.submit(tunnel.StepAsk, 1)
		for p.policy.Slept = 1; p.policy.Slept <= 2; p.policy.Slept++ {
			p.submit(tunnel.StepWake, p.policy.Slept)
			p.after(0, tunnel.Dormant)
		}
	})
}

func TestQuietBelow(t *testing.T) {
	inPod(t, 4096, func(_ *testing.T, p *pod) {
		c := p.connect()
		carry := func(perMinute int64, d time.Duration) {
			for range d / (15 * time.Second) {
				c.Add(perMinute / 4)
				time.Sleep(15 * time.Second)
			}
		}
		carry(6000, 3*ttl)
		p.submit(tunnel.StepAsk, 1)
		p.after(0, tunnel.Busy)
		carry(3000, ttl+2*time.Minute)
		p.after(0, tunnel.Due)

		p.connect() // Too new to be called quiet.
		p.submit(tunnel.StepAsk, 2)
		p.after(0, tunnel.Busy)
		carry(3000, ttl+time.Minute)
		p.submit(tunnel.StepAsk, 3)
		p.after(0, tunnel.Dormant)
	})
}

func TestBusyConnectionRefusesSleepOnRequest(t *testing.T) {
	inPod(t, 4096, func(_ *testing.T, p *pod) {
		p.connect().Add(100 << 10)
		time.Sleep(30 * time.Second)
		p.policy.Now = true
		p.submit(tunnel.StepAsk, 1)
		p.after(time.Minute, tunnel.Idle)
		p.submit(tunnel.StepAsk, 2)
		p.after(0, tunnel.Dormant)
	})
}

// Otherwise a job would be stopped by the very change that is to protect it.
func TestNewRulesRestartTheIdleTime(t *testing.T) {
	inPod(t, 0, func(_ *testing.T, p *pod) {
		p.after(ttl-time.Minute, tunnel.Idle)
		p.policy.IdleMillis /= 2
		p.submit(tunnel.StepWake, 0)
		p.after(ttl/2-time.Second, tunnel.Idle)
		p.after(3*time.Second, tunnel.Due)
	})
}

// Each report is a write to etcd.
func TestReportBudget(t *testing.T) {
	const periods = 20
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // Seeded on purpose.
	for name, c := range map[string]struct {
		pause func() time.Duration
		most  int64
	}{
		"steady":       {func() time.Duration { return time.Second }, 1},
		"short pauses": {func() time.Duration { return 8 * time.Second }, 2*periods + 5},
		"at random":    {func() time.Duration { return time.Duration(random.Int64N(int64(ttl / 2))) }, 2*periods + 5},
	} {
		t.Run(name, func(t *testing.T) {
			inPod(t, 0, func(t *testing.T, p *pod) {
				for began := time.Now(); time.Since(began) < periods*ttl; time.Sleep(c.pause()) {
					if report, _ := p.Report(); report.State == tunnel.Due {
						t.Fatal("due while in use")
					}
					p.activity.Closed(p.connect())
				}
				if n := p.reports.Load(); n == 0 || n > c.most {
					t.Errorf("%d reports in %d idle times, want 1 to %d", n, periods, c.most)
				}
			})
		})
	}
}
