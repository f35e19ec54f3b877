package idle

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/creack/pty"

	"github.com/warren-rde/warren/agent/idle/tty"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// An sshd that has just been thawed, or is in swap, can take seconds to pass a key on.
func TestLateEchoIsAKeystroke(t *testing.T) {
	master, slave, err := pty.Open()
	must.Do(t, err)
	defer master.Close()
	defer slave.Close()
	for delay, want := range map[time.Duration]bool{0: true, answerTimeout - time.Second: true, time.Minute: false} {
		synctest.Test(t, func(t *testing.T) {
			activity, client := NewActivity(), new(connection)
			activity.Opened(client)
			watched := terminals{activity: activity, watch: tty.Open([]string{slave.Name()})}
			defer watched.stopWatch()

			client.onRead()
			time.Sleep(delay)
			must.Get(master.WriteString("x"))(t)
			must.Get(master.Read(make([]byte, 1)))(t)
			watched.poll()
			rigtest.Expect(t, "whether an echo after "+delay.String()+" is a keystroke", activity.lastReason == reasonKeystroke, want)
		})
	}
}
