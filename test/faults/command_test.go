//go:build e2e && linux

package faults

import (
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

const (
	commandArgument = "as-supervised-command"
	commandGreeting = "the relay has started"
	// backendPortOffset is how far above its service's port a backend listens.
	backendPortOffset = 1000
)

// runCommand relays each service to its backend, which stays in the test with the
// ledger. So a command that is stopped cuts whatever it carries.
func runCommand() error {
	fmt.Println(commandGreeting)
	failed := make(chan error)
	for _, service := range services {
		l, err := net.Listen("tcp", rig.Loopback(service.Port))
		if err != nil {
			return err
		}
		go func() {
			for {
				conn, err := l.Accept()
				if err != nil {
					failed <- err
					return
				}
				go relay(conn.(*net.TCPConn), service.Port+backendPortOffset)
			}
		}()
	}
	return <-failed
}

func relay(front *net.TCPConn, port int) {
	defer front.Close()
	back, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		rig.Reset(front)
		return
	}
	defer back.Close()
	done := make(chan struct{})
	carry := func(to, from *net.TCPConn) {
		if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
			rig.Reset(to)
			rig.Reset(from)
		}
		done <- struct{}{}
	}
	go carry(front, back)
	go carry(back, front)
	<-done
	<-done
}

// addSleeper adds a workload with a supervised command, and connects its agent.
func (c *cluster) addSleeper(t *testing.T, name, transport string, ttl time.Duration) *workload {
	t.Helper()
	w := c.declare(t, &workload{
		name: name, transport: transport, host: must.Get(c.lab.AddHost())(t), ttl: ttl,
		agentFlags: []string{"--", must.Get(os.Executable())(t), commandArgument},
	})
	c.restartAgent(t, w)
	c.awaitService(t, c.entries, w)
	return w
}

// starts counts the times that a workload's command has been started.
func (w *workload) starts() int { return len(w.agent.Lines(commandGreeting)) }

// running looks at the command without a gateway, so it does not count as use.
func (w *workload) running(t *testing.T) bool {
	conn, err := w.host.DialContext(t.Context(), "tcp", rig.Loopback(services[0].Port))
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func awaitStopped(t *testing.T, workloads ...*workload) {
	t.Helper()
	for _, w := range workloads {
		eventually(t, w.name+" to sleep", func() error {
			if w.running(t) {
				return fmt.Errorf("its command is running, after %d starts", w.starts())
			}
			return nil
		})
	}
}

// keepsRunning returns a check that the commands that run now are still the same.
func keepsRunning(workloads ...*workload) func(*testing.T) {
	before := mapSlice(workloads, (*workload).starts)
	return func(t *testing.T) {
		t.Helper()
		for i, w := range workloads {
			if running, restarts := w.running(t), w.starts()-before[i]; !running || restarts > 0 {
				t.Errorf("the command of %s was stopped: running=%v, after %d more starts", w.name, running, restarts)
			}
		}
	}
}
