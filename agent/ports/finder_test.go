package ports

import (
	"fmt"
	"maps"
	"net"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/test/must"
)

// A fakeMachine stands in for the kernel, in a synctest bubble.
type fakeMachine struct {
	*Finder
	t *testing.T

	mu              sync.Mutex
	listening       listeners
	looks, procRead int
}

func runFinder(t *testing.T, f *Finder, attributes ...setup.PortAttribute) *fakeMachine {
	m := &fakeMachine{Finder: f, t: t}
	f.listeners = func(time.Duration) (listeners, error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.looks++
		return maps.Clone(m.listening), nil
	}
	f.programs = func() map[uint16]program {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.procRead++
		return map[uint16]program{3000: {name: "node\x1b"}, 9090: {name: "warren-agent", isWarren: true}}
	}
	go f.Run(t.Context(), func() []setup.PortAttribute { return attributes })
	return m
}

func (m *fakeMachine) listen(l listeners) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listening = l
}

func (m *fakeMachine) wantAfter(d time.Duration, want string) {
	m.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if got, _ := m.Report(); fmt.Sprint(got) != want {
		m.t.Errorf("found %v, want %s", got, want)
	}
}

func TestFinderLeavesOut(t *testing.T) {
	for ownOnly, want := range map[bool]string{true: "[{3000 node} {4000 docs}]", false: "[{3000 node} {3001 } {4000 docs}]"} {
		synctest.Test(t, func(t *testing.T) {
			m := runFinder(t, newFinder(allowList{{1000, 9999}}, ownOnly),
				setup.PortAttribute{From: 4000, To: 4000, Label: "docs", Forward: true},
				setup.PortAttribute{From: 4000, To: 5999, Ignore: true},
				setup.PortAttribute{From: 81, To: 81, Forward: true})
			m.listen(listeners{80: ownListener, 3000: ownListener, 3001: foreignListener, 5432: ownListener, 8080: ownListener, 9090: ownListener})
			m.Update(tunnel.GatewayState{AutoPorts: 9, Services: []tunnel.Service{{Name: "web", Port: 8080}, {Name: "port-3000", Port: 3000, Found: true}}})
			m.wantAfter(0, want)
		})
	}
}

func TestFinderKeepsLinksStable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := runFinder(t, newFinder(nil, false))
		m.listen(listeners{8000: ownListener, 40000: ownListener})
		m.Update(tunnel.GatewayState{AutoPorts: 2})
		m.wantAfter(0, "[{8000 } {40000 }]")
		m.listen(listeners{8000: ownListener, 40000: ownListener, 7000: ownListener})
		m.wantAfter(findInterval, "[{7000 } {8000 }]")

		_, changed := m.Report()
		for range 10 {
			m.listen(listeners{7000: ownListener, 6000: ownListener})
			time.Sleep(3 * time.Second)
			m.listen(listeners{7000: ownListener, 6000: ownListener, 8000: ownListener})
			time.Sleep(3 * time.Second)
		}
		select {
		case <-changed:
			t.Error("a port that flaps, or one beyond the limit, changed the report")
		default:
		}
		m.listen(nil)
		m.wantAfter(closedGrace+2*findInterval, "[]")
	})
}

func TestFinderIdles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := runFinder(t, newFinder(nil, false))
		m.listen(listeners{8000: ownListener})
		for _, state := range []tunnel.GatewayState{{}, {AutoPorts: 1, Sleep: &tunnel.SleepOrder{Step: tunnel.StepSleep}}} {
			m.Update(state)
			time.Sleep(time.Minute)
			synctest.Wait()
			if report, _ := m.Report(); m.looks != 0 || report != nil {
				t.Errorf("with %+v it looked %d times, and found %v", state, m.looks, report)
			}
		}
		m.Update(tunnel.GatewayState{AutoPorts: 1})
		m.wantAfter(time.Minute, "[{8000 }]")
		if m.procRead != 1 {
			t.Errorf("it read /proc %d times for one port", m.procRead)
		}
	})
}

func TestFoundPortsAreAwaitedAfterAStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := runFinder(t, newFinder(nil, false))
		m.Update(tunnel.GatewayState{AutoPorts: 2, Services: []tunnel.Service{{Port: 7000, Found: true}, {Port: 8000, Found: true}}})
		began := time.Now()
		time.AfterFunc(20*time.Second, func() { m.listen(listeners{8000: ownListener}) })
		m.await(t.Context(), 8000)
		if waited := time.Since(began).Round(time.Second); waited != 20*time.Second {
			t.Errorf("waited %v for a port that opened after 20s", waited)
		}
		m.wantAfter(0, "[{7000 } {8000 }]")
		m.await(t.Context(), 7000)
		m.wantAfter(2*findInterval, "[{8000 }]")
	})
}

func TestTheAgentKnowsItsOwnPort(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lists its listening ports")
	}
	l := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer l.Close()
	for range 5 { // The kernel skips rows while other sockets come and go.
		if p := listeningPrograms()[l.Addr().(*net.TCPAddr).AddrPort().Port()]; p.isWarren && p.name != "" {
			return
		}
	}
	t.Error("this process is not known to listen on", l.Addr())
}
