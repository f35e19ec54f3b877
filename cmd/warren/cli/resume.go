package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/tunnel"
)

// noticeDelay keeps an interruption that is over at once from disturbing a full-screen program.
const noticeDelay = 500 * time.Millisecond

// resumeState is what the verbs with resumable connections share.
type resumeState struct {
	resumeTimeout time.Duration
	// connections has each open *tunnel.Connection as a key.
	connections sync.Map
	// exiting is locked for good by exitAsIfKilled.
	exiting sync.Mutex

	noticeMu sync.Mutex
	// resuming counts the interrupted connections, which share one notice.
	resuming     int
	noticeTimer  *time.Timer
	askedToLogIn bool
}

// A timeoutValue is a flag's duration that is not negative.
type timeoutValue struct{ *time.Duration }

func (timeoutValue) Type() string { return "duration" }

func (v timeoutValue) Set(text string) (err error) {
	if *v.Duration, err = time.ParseDuration(text); err == nil && *v.Duration < 0 {
		return errors.New("it cannot be negative")
	}
	return err
}

func (a *app) addResumeFlag(cmd *cobra.Command) {
	a.resumeTimeout = tunnel.DefaultResumeTimeout
	cmd.Flags().Var(timeoutValue{&a.resumeTimeout}, "resume-timeout", "resume a connection that has been interrupted for up to this long; 0 means never")
}

// showResuming says once on a terminal that the command is reconnecting, however many
// connections and attempts that takes.
func (a *app) showResuming() (done func(error)) {
	if !output.IsTerminal(a.stderr.Writer) {
		return func(error) {}
	}
	a.noticeMu.Lock()
	defer a.noticeMu.Unlock()
	if a.resuming++; a.resuming == 1 {
		a.askedToLogIn = false
		a.noticeTimer = time.AfterFunc(noticeDelay, func() { a.showNotice("The connection was interrupted. Reconnecting.") })
	}
	return func(error) {
		a.noticeMu.Lock()
		defer a.noticeMu.Unlock()
		if a.resuming--; a.resuming == 0 {
			a.noticeTimer.Stop()
		}
	}
}

// awaitLogin gives a user at a terminal the chance to save a connection whose login has expired.
func (a *app) awaitLogin(ctx context.Context) (tryAgain bool) {
	if !output.IsTerminal(a.stderr.Writer) || !a.TokenIsStored() {
		return false
	}
	a.noticeMu.Lock()
	asked := a.askedToLogIn
	a.askedToLogIn = true
	a.noticeMu.Unlock()
	if !asked {
		a.showNotice(`Your login has expired. Run "warren login" in another terminal, and this connection will go on.`)
	}
	return backoff.Sleep(ctx, time.Second)
}

// showNotice ends its lines for a terminal that ssh has put in raw mode.
func (a *app) showNotice(text string) { fmt.Fprint(a.stderr.Writer, "\r\n"+progressPrefix+text+"\r\n") }

func (a *app) hangUp(conn *tunnel.Connection) {
	conn.Close()
	a.connections.Delete(conn)
}

// hangUpOnSignal has the signals that end the program first end its connections, until stop is
// called. The agent would otherwise keep those for the program's return.
func (a *app) hangUpOnSignal() (stop func()) {
	signal.Ignore(syscall.SIGPIPE) // A write to a closed pipe fails instead.
	signals := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	go func() {
		if s, ok := <-signals; ok {
			a.exitAsIfKilled(s.(syscall.Signal))
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
		a.exiting.Lock() // Nothing may report the aborts that a signal has caused.
		defer a.exiting.Unlock()
	}
}

// exitAsIfKilled hangs up, and exits with the status that a shell gives to death by a signal.
func (a *app) exitAsIfKilled(s syscall.Signal) {
	a.exiting.Lock()
	var closing sync.WaitGroup
	for conn := range a.connections.Range {
		closing.Go(conn.(*tunnel.Connection).Close)
	}
	closing.Wait()
	os.Exit(128 + int(s))
}
