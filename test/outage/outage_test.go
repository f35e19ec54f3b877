//go:build e2e && linux

package outage

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const (
	interval = 200 * time.Millisecond
	// burstSize is what each flow has on its way when an event begins.
	burstSize = 100 << 10
)

var (
	bothTransports = []string{"websocket", "quic"}
	bothReset      = Together("both connections are reset", UserReset, AgentReset)
)

func TestOutagesInTheMesh(t *testing.T) {
	survive(t, NewMesh(t, newRig(t), netlab.Link{}), bothTransports,
		UserReset, AgentReset, UserMoves, AgentMoves, UserPathSilent, AgentPathSilent, MeshPathSilent,
		EntryKilled, HolderKilled, EntryStopped, HolderStopped,
		Together("the holder is killed while both change address", UserMoves, HolderKilled, AgentMoves))
}

func TestOutagesBehindEnvoy(t *testing.T) {
	if _, err := rig.FindEnvoy(); err != nil {
		rigtest.Missing(t, err.Error())
	}
	survive(t, NewEnvoy(t, newRig(t)), bothTransports,
		bothReset, UserMoves, AgentMoves, UserPathSilent, AgentPathSilent,
		EntryKilled, HolderKilled, GatewayKilled, GatewayKilled, GatewayStopped, GatewayStopped)
}

func TestOutagesOfUp(t *testing.T) {
	survive(t, NewUp(t, newRig(t)), bothTransports,
		UpKilled, UpRestarted, bothReset, UserMoves, AgentMoves,
		Together("it is killed while both change address", UserMoves, UpKilled, AgentMoves))
}

func TestOutagesBetweenTransports(t *testing.T) {
	survive(t, NewMesh(t, newRig(t), Distant), []string{"auto"}, ToWebSocket, ToQUIC, UDPBlocked, ToQUIC)
}

// survive keeps a developer's programs open through all the events. A second laptop sleeps through them.
func survive(t *testing.T, s *Site, transports []string, events ...Event) {
	services, visitor, sleeper := startServices(t, s), s.addHost(), s.AddLaptop()
	for _, transport := range transports {
		s.AddWorkload(transport, services.declare()...)
	}
	if slices.Contains(transports, "auto") {
		s.AwaitQUIC()
	}
	open := func(l *Laptop) (clients []client) {
		must.Do(t, os.WriteFile(l.SSHConfig, fmt.Appendf(nil, "Host *\n  IdentityFile %s\n  BatchMode yes\n", services.sshd.Key), 0o600))
		must.Get(l.CLI.Output("config-ssh"))(t)
		for _, w := range s.Workloads {
			clients = append(clients, openPrograms(t, l, w, services)...)
		}
		each(t, "at the start", clients, client.Check)
		return clients
	}
	asleep := open(sleeper)
	copies := []*copying{startCopy(t, sleeper, s.Workloads[0], true)}
	wake := sleeper.Sleep()
	clients, current := open(s.Laptop), make([]*copying, len(s.Workloads))

	for i, e := range events {
		plain := openPlainClients(t, s, visitor, e)
		for j, w := range s.Workloads {
			if current[j] == nil || current[j].Alive() != nil {
				current[j] = startCopy(t, s.Laptop, w, (i+j)%2 == 0)
				copies = append(copies, current[j])
			}
		}
		all := slices.Concat(clients, plain)
		for _, c := range all {
			if flow, ok := c.(interface{ Burst(int64) }); ok {
				flow.Burst(burstSize)
			}
		}
		s.Run(e, func(since time.Time) {
			each(t, "after "+e.Name, all, client.Check)
			t.Logf("%s: all work after %v", e.Name, time.Since(since).Round(time.Millisecond))
			each(t, "after "+e.Name, plain, client.Finish)
		})
	}
	each(t, "at the end", clients, client.Finish)
	woke := wake()
	each(t, "after the laptop's sleep", asleep, client.Check)
	t.Logf("the laptop wakes: all work after %v", time.Since(woke).Round(time.Millisecond))
	each(t, "after the laptop's sleep", asleep, client.Finish)
	each(t, "at the end", copies, (*copying).Finish)
}

// openPlainClients opens some at each node that an event leaves in place. So the agent's tunnel
// comes back to the gateway of some, and to another gateway for others.
func openPlainClients(t *testing.T, s *Site, from *netlab.Host, e Event) (clients []client) {
	for _, n := range slices.Compact(everyNode(s)) {
		if slices.Contains(s.Ended(e), n) {
			continue
		}
		for _, w := range s.Workloads {
			for _, flow := range openPlain(t, from, n, w) {
				clients = append(clients, flow)
			}
		}
	}
	each(t, "before "+e.Name, clients, client.Check)
	return clients
}

// each calls f for all items at once, and ends the test if it fails for any.
func each[T any](t *testing.T, when string, items []T, f func(T) error) {
	t.Helper()
	errs := make([]error, len(items))
	var calls sync.WaitGroup
	for i, item := range items {
		calls.Go(func() { errs[i] = f(item) })
	}
	calls.Wait()
	if err := errors.Join(errs...); err != nil {
		t.Fatalf("%s:\n%v", when, err)
	}
}
