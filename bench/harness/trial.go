package harness

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// A Trial is to a measurement what testing.T is to a test. It has a rig of its own, and
// ends at the first step that fails. Only its own goroutine may pass it to package must.
type Trial struct {
	must.TB
	*rig.Rig

	cleanupErrs []error
}

// Trial calls measure, ends all that it started, and reports whether it succeeded.
// A failure goes into the report.
func (b *Bench) Trial(measure func(*Trial)) bool {
	r, err := rig.New(b.Bin)
	if err != nil {
		return b.Check("making a rig", err)
	}
	t := &Trial{Rig: r}
	err = must.Try(func(tb must.TB) {
		t.TB = tb
		measure(t)
	})
	if err != nil {
		fmt.Fprint(os.Stderr, r.Logs(10))
	}
	err = errors.Join(err, r.Close())
	return b.Check("the measurement stopped", errors.Join(err, errors.Join(t.cleanupErrs...)))
}

// EachRound makes a new trial for each round, until one fails.
func (b *Bench) EachRound(measure func(t *Trial, round int)) {
	for round := range b.Rounds {
		if !b.Trial(func(t *Trial) { measure(t, round) }) {
			return
		}
	}
}

// CleanupErr is Cleanup for a function whose error fails the trial.
func (t *Trial) CleanupErr(cleanup func() error) {
	t.Cleanup(func() { t.cleanupErrs = append(t.cleanupErrs, cleanup()) })
}

// Fatalf ends the trial.
func (t *Trial) Fatalf(format string, args ...any) { t.Fatal(fmt.Sprintf(format, args...)) }

// Eventually ends the trial unless check comes to return nil.
func (t *Trial) Eventually(check func() error) { must.Do(t, rig.Poll(rig.Timeout, check)) }

// PollPause is the usual pause of PollEvery.
const PollPause = 10 * time.Millisecond

// PollEvery is rig.Poll without its growing pauses, which would be part of a figure.
func PollEvery(pause time.Duration, check func() error) error {
	for deadline := time.Now().Add(rig.Timeout); ; time.Sleep(pause) {
		if err := check(); err == nil || errors.Is(err, rig.ErrExited) || time.Now().After(deadline) {
			return err
		}
	}
}

// Steady is how long an installation runs undisturbed before a fault.
const Steady = 2500 * time.Millisecond

// SleepBeforeFault varies the wait, so that faults fall anywhere between keep-alives.
func SleepBeforeFault() {
	time.Sleep(Steady + rand.N(2*time.Second)) //nolint:gosec // It is only jitter.
}

// EtcdClient connects to an etcd without TLS until the trial ends.
func (t *Trial) EtcdClient(url string) *clientv3.Client {
	client := must.Get(clientv3.New(clientv3.Config{Endpoints: []string{url}, DialTimeout: rig.Timeout, Logger: zap.NewNop()}))(t)
	t.Cleanup(func() { client.Close() })
	return client
}

// Child returns the command that runs this program as one of its children.
func (t *Trial) Child(args ...string) rig.Command {
	return rig.Command{Program: must.Get(os.Executable())(t), Args: args}
}

// A Backend is the workload at the far end of a tunnel. It serves TCP and UDP on Port, and HTTP on the next.
type Backend struct{ Port int }

// NewBackend reserves a backend's ports, and returns the command that runs it on 127.0.0.1.
func (t *Trial) NewBackend() (Backend, rig.Command) {
	port := must.Get(t.Ports(2))(t)
	return Backend{port}, t.Child("backend", strconv.Itoa(port), "127.0.0.1")
}

// StartBackend runs a backend on a host, where it also listens on the host's IP.
func (t *Trial) StartBackend(host rig.Host) Backend {
	backend, command := t.NewBackend()
	command.Host = host
	if host.IP != "" {
		command.Args = append(command.Args, host.IP)
	}
	must.Do(t, must.Get(t.Start(command))(t).WaitLog("listening"))
	return backend
}

// HTTP returns a public service for the backend's HTTP port.
func (b Backend) HTTP(name string) crds.Service {
	return crds.Service{Name: name, Port: int32(b.Port + 1), Protocol: crds.ProtocolHTTP, Access: crds.AccessPublic}
}

// TCP returns a public service for the backend's TCP port.
func (b Backend) TCP(name string, externalPort int) crds.Service {
	return crds.Service{Name: name, Port: int32(b.Port), Protocol: crds.ProtocolTCP, Access: crds.AccessPublic, ExternalPort: int32(externalPort)}
}
