package idle

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const stopAfter = 6 * time.Hour

// A terminal is a quiet connection to Warren's own SSH server.
type terminal struct {
	*connection
	warnings atomic.Int64
}

func (p *pod) openTerminal() *terminal {
	t := &terminal{connection: p.connect()}
	p.notice.Store(new(NoticeFunc(func(string) int {
		t.warnings.Add(1)
		t.Add(1500)
		return 1
	})))
	return t
}

func (t *terminal) send() {
	t.Add(52)
	t.onRead()
}

func (p *pod) freezeNow() {
	p.after(ttl+3*time.Second, tunnel.Due)
	p.policy.Freeze, p.policy.StopAfterMillis = true, stopAfter.Milliseconds()
	p.submit(tunnel.StepAsk, 1)
	p.submit(tunnel.StepSleep, 1)
	p.needs(0, tunnel.Paused)
}

func (p *pod) needs(after time.Duration, want tunnel.FreezeState) {
	p.t.Helper()
	if got := p.after(after, tunnel.Dormant).Freeze; got != want {
		p.t.Fatalf("the freeze is %q, want %q", got, want)
	}
}

func TestKeepaliveThawsAndKeystrokeWakes(t *testing.T) {
	inPod(t, 1024, func(t *testing.T, p *pod) {
		term := p.openTerminal()
		p.freezeNow()
		term.send()
		p.needs(0, tunnel.Thawed)
		p.needs(answerTimeout/2, tunnel.Thawed)
		term.Add(28)
		p.needs(2*lingerTime, tunnel.Paused)

		term.send() // This gets no answer.
		p.needs(answerTimeout+time.Second, tunnel.Paused)

		term.send()
		p.activity.Keystroke()
		p.needs(0, tunnel.Wanted)
		p.needs(2*stopAfter, tunnel.Wanted)
		p.submit(tunnel.StepWake, 1)
		p.after(0, tunnel.Idle)
		rigtest.Expect(t, "the number of warnings", term.warnings.Load(), 0)
	})
}

func TestBusyConnectionWakesFromAFreeze(t *testing.T) {
	inPod(t, 1024, func(_ *testing.T, p *pod) {
		term := p.openTerminal()
		p.freezeNow()
		term.Add(1024)
		term.send()
		p.needs(0, tunnel.Wanted)
	})
}

func TestStopAfterIsWarnedOfAndOutlastsKeepalives(t *testing.T) {
	inPod(t, 1024, func(t *testing.T, p *pod) {
		term := p.openTerminal()
		p.freezeNow()
		for began := time.Now(); term.warnings.Load() == 0; time.Sleep(15 * time.Second) {
			if time.Since(began) > stopAfter {
				t.Fatal("no warning")
			}
			term.send()
			term.Add(28)
			p.submit(tunnel.StepSleep, 1) // As a new leader or gateway would repeat it.
		}
		p.needs(maxWarningTime/2, tunnel.Thawed) // The warning could not leave a frozen workload.
		p.needs(maxWarningTime/2, tunnel.Expired)
		rigtest.Expect(t, "the number of warnings", term.warnings.Load(), 1)
	})
}

func TestKeystrokeCallsOffAStop(t *testing.T) {
	inPod(t, 1024, func(t *testing.T, p *pod) {
		term := p.openTerminal()
		p.policy.Warn = true
		p.submit(tunnel.StepWake, 0)
		p.after(ttl-maxWarningTime-5*time.Second, tunnel.Idle)
		rigtest.Expect(t, "the number of warnings", term.warnings.Load(), 0)
		p.after(maxWarningTime, tunnel.Idle)
		rigtest.Expect(t, "the number of warnings", term.warnings.Load(), 1)
		p.activity.Keystroke()
		p.after(ttl-5*time.Second, tunnel.Idle)
		rigtest.Expect(t, "the number of warnings", term.warnings.Load(), 2)
		term.send()
		p.after(10*time.Second, tunnel.Due)
	})
}

func TestKeystrokeCallsOffARequestedStop(t *testing.T) {
	inPod(t, 1024, func(t *testing.T, p *pod) {
		term := p.openTerminal()
		time.Sleep(time.Minute)
		p.policy.Now = true
		p.submit(tunnel.StepAsk, 1)
		rigtest.Expect(t, "the number of warnings", term.warnings.Load(), 1)
		p.activity.Keystroke()
		rigtest.Expect(t, "the refusal", p.after(2*watchInterval, tunnel.Busy).Note, reasonKeystroke)
		p.submit(tunnel.StepAsk, 2)
		p.after(requestWarningTime, tunnel.Dormant)
	})
}

func TestSetupKeepsAwake(t *testing.T) {
	inPod(t, 0, func(t *testing.T, p *pod) {
		p.activity.SetSettingUp(true)
		rigtest.Expect(t, "the use", p.after(3*ttl, tunnel.Busy).Note, reasonSetup)
		p.activity.SetSettingUp(false)
		p.after(ttl-time.Second, tunnel.Idle)
		p.activity.SetSettingUp(false)
		p.after(5*time.Second, tunnel.Due)
	})
}
