package idle

import (
	"fmt"
	"os"
	"time"

	"github.com/warren-rde/warren/agent/idle/tty"
	"github.com/warren-rde/warren/agent/internal/proc"
	"github.com/warren-rde/warren/agent/supervise"
)

const (
	// maxWarningTime is how long before idleness or stopAfter ends processes the terminals are warned.
	maxWarningTime = time.Minute
	// requestWarningTime is the same for a user's request, which the leader gives only 5 s in all.
	requestWarningTime = 2 * time.Second
	// warningBytes is more than a warning adds to a connection for each terminal, with tmux's redraw.
	warningBytes = 2 << 10
	// watchInterval is how often terminals are checked while a keystroke is awaited.
	watchInterval = 50 * time.Millisecond
)

// A NoticeFunc shows a line of text in the terminals that Warren itself serves, and returns how
// many there are. It must not block. Keystrokes in those terminals go to Activity.Keystroke.
type NoticeFunc func(text string) (terminals int)

// terminals warns the workload's open terminals, and watches those of the command for keystrokes.
type terminals struct {
	activity *Activity
	notice   NoticeFunc // may be nil
	watch    *tty.Watch // nil unless a keystroke is awaited

	// The last warning was for the period that began at warnedOf. It was shown at warnedAt, which
	// is zero if there was no terminal.
	warnedOf, warnedAt time.Time
}

// countDown warns the terminals when a period that ends the workload's processes is nearly over.
// It reports whether the period is over, and they have had their time to answer.
func (t *terminals) countDown(began time.Time, period time.Duration) (over bool) {
	lead, left := min(maxWarningTime, period/3), period-time.Since(began)
	if left > lead || !began.Equal(t.warnedOf) {
		t.endWarning()
	}
	if left <= lead && t.warnedOf.IsZero() {
		t.warnedOf = began
		t.warn(lead)
	}
	return left <= 0 && (!t.warning() || time.Since(t.warnedAt) >= lead)
}

// warn shows the warning in every terminal, unless no client is connected to see it.
func (t *terminals) warn(left time.Duration) {
	if !t.activity.hasConnections() {
		return
	}
	text := fmt.Sprintf("Warren: this workspace is not in use, and will be stopped in %v. Press a key to keep it running.", max(left.Round(time.Second), time.Second))
	processes, _ := supervise.Descendants() // Without them, only Warren's own terminals are warned.
	t.startWatch(processes)
	count := t.watch.Write(text)
	if t.notice != nil {
		count += t.notice(text)
	}
	if count > 0 {
		t.activity.excuse(int64(count) * warningBytes)
		t.warnedAt = time.Now()
	} else {
		t.stopWatch()
	}
}

// warning reports whether terminals have been warned, and nothing has come of it yet.
func (t *terminals) warning() bool { return !t.warnedAt.IsZero() }

func (t *terminals) endWarning() {
	if t.warning() {
		t.stopWatch()
	}
	t.warnedOf, t.warnedAt = time.Time{}, time.Time{}
}

// startWatch watches the terminals of these processes, but not the one that the agent was started
// in. It also leaves out those of the agent's own SSH server, which shows warnings and reports keystrokes itself.
func (t *terminals) startWatch(processes []proc.Process) {
	t.poll()
	t.stopWatch()
	self, _ := proc.Read(os.Getpid())
	skip := []int{self.Terminal}
	for _, p := range processes {
		if supervise.IsChild(p.PID) {
			skip = append(skip, p.Terminal)
		}
	}
	t.watch = tty.Open(tty.Of(processes, skip))
}

func (t *terminals) stopWatch() {
	if t.watch != nil {
		t.watch.Close()
		t.watch = nil
	}
}

// poll records a keystroke in a watched terminal as use.
func (t *terminals) poll() {
	if t.watch == nil {
		return
	}
	// On a busy machine, an echo can come as late as the end of the thaw that its key has caused.
	if input := t.watch.Poll(); input == tty.Typed || input == tty.Echo && t.activity.receivedWithin(answerTimeout+lingerTime) {
		t.activity.Keystroke()
	}
}
