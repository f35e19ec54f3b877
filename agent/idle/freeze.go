package idle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/warren-rde/warren/agent/internal/proc"
	"github.com/warren-rde/warren/agent/supervise"
	"github.com/warren-rde/warren/internal/tunnel"
)

// frozenInterval is how often a frozen workload is looked at when nothing happens.
const frozenInterval = time.Minute

// A freeze is a sleep that pauses the workload's processes. The agent pauses a command itself, and
// a runtime pauses a container as the agent's reports say.
//
// Open connections stay open, and the agent cannot tell a keepalive from a keystroke in their
// encrypted bytes. So any data thaws the workload until it has answered, and only use wakes it.
type freeze struct {
	began time.Time
	// lastUsed is the last use before the freeze.
	lastUsed time.Time
	// ordered says that the leader has confirmed the sleep. Until then the command runs.
	ordered bool
	// stopOffer ends the offer of memory to swap. It is nil until the first pause.
	stopOffer context.CancelFunc
}

// beginFreeze has the agent turn dormant for a freeze.
func (c *Controller) beginFreeze(epoch uint64, lastUsed time.Time) {
	c.endFreeze()
	c.terminals.endWarning()
	c.freeze = &freeze{began: time.Now(), lastUsed: lastUsed}
	c.activity.signalInput.Store(true)
	c.setStatus(status{epoch: epoch, state: tunnel.Dormant, freeze: tunnel.Paused, idleSince: c.freeze.began})
}

// endFreeze lets the command run, if it is paused.
func (c *Controller) endFreeze() {
	if c.freeze == nil {
		return
	}
	if c.freeze.stopOffer != nil {
		c.freeze.stopOffer()
	}
	c.resume()
	c.freeze = nil
	c.activity.signalInput.Store(false)
	c.terminals.endWarning()
	c.terminals.stopWatch()
}

// tendFreeze pauses or thaws the workload, reports what it needs, and returns when to look again.
func (c *Controller) tendFreeze() time.Duration {
	f, next := c.freeze, c.status
	c.terminals.poll()
	used := !c.activity.snapshot().idleSince.Equal(f.lastUsed)
	stopAfter, expired := c.order.StopAfter(), c.hasCommand() && c.process == nil
	if stopAfter > 0 && f.ordered && !used {
		expired = expired || c.terminals.countDown(f.began, stopAfter)
	} else {
		c.terminals.endWarning()
	}
	thaw := used || c.terminals.warning() || c.activity.awaitsAnswer()

	switch {
	case used:
		next.freeze = tunnel.Wanted
		c.activity.setRefuseHolds(false) // What was typed may be a hold.
	case expired:
		next.freeze = tunnel.Expired
	case thaw && !c.hasCommand():
		next.freeze = tunnel.Thawed
	default:
		next.freeze = tunnel.Paused
	}
	switch {
	case thaw && c.paused != nil:
		if c.terminals.watch == nil {
			c.terminals.startWatch(c.paused.All)
		}
		c.resume()
	case !thaw && f.ordered && c.process != nil && c.paused == nil:
		next.running = c.pause()
	}
	c.setStatus(next)

	switch {
	case thaw && !used:
		return watchInterval
	case stopAfter > 0:
		return min(max(stopAfter/20, watchInterval), frozenInterval)
	}
	return frozenInterval
}

// pause pauses the command, and returns what runs on.
func (c *Controller) pause() (running string) {
	if c.freeze.stopOffer == nil {
		c.log.Info("freezing the command")
	}
	paused, err := supervise.Pause()
	if err != nil {
		c.log.Error("cannot freeze the command", "reason", err)
		return "all of its processes"
	}
	c.paused = paused
	// A keystroke may have come since the last look.
	c.terminals.poll()
	c.terminals.stopWatch()
	if c.freeze.stopOffer == nil {
		ctx, cancel := context.WithCancel(context.Background())
		c.freeze.stopOffer = cancel
		c.offers.Go(func() {
			if err := paused.OfferMemory(ctx); err != nil {
				c.log.Debug("cannot offer the command's memory to swap", "reason", err)
			}
		})
	}
	return describe(paused.Running)
}

func (c *Controller) resume() {
	if c.paused != nil {
		c.paused.Resume()
		c.paused = nil
	}
}

// describe lists processes by name, as in "bash (2), tmux: server".
func describe(processes []proc.Process) string {
	counts := map[string]int{}
	for _, p := range processes {
		counts[p.Name]++
	}
	names := slices.Sorted(maps.Keys(counts))
	for i, name := range names {
		if counts[name] > 1 {
			names[i] = fmt.Sprintf("%s (%d)", name, counts[name])
		}
	}
	const most = 5 // A gateway passes on 128 bytes, and a name has up to 15.
	if len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(names, ", ")
}
