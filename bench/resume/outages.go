//go:build linux

package resume

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/outage"
	"github.com/warren-rde/warren/test/rig"
)

const (
	interval = 2 * time.Millisecond
	// noPause is the milliseconds that count as none: a few round trips of the distant link, and too few to notice.
	noPause = 100
	// auto is the column, and the transport, of the agent that chooses for itself.
	auto = "auto"
)

// A timedEvent belongs to a row, and has a target in milliseconds.
type timedEvent struct {
	row string
	outage.Event
	limit float64
}

var (
	meshEvents = []timedEvent{
		{"reset", outage.UserReset, 1000}, {"reset", outage.AgentReset, 1000}, {"reset", outage.UserMoves, 1000}, {"reset", outage.AgentMoves, 1000},
		{"silence", outage.UserPathSilent, 10000}, {"silence", outage.AgentPathSilent, 10000}, {"silence", outage.MeshPathSilent, 10000},
		{"gateways", outage.EntryKilled, 2000}, {"gateways", outage.HolderKilled, 2000}, {"gateways", outage.EntryStopped, 2000}, {"gateways", outage.HolderStopped, 2000},
	}
	upEvents        = []timedEvent{{"restart", outage.UpKilled, 2000}, {"restart", outage.UpRestarted, 2000}}
	transportEvents = []timedEvent{{"transports", outage.ToWebSocket, noPause}, {"transports", outage.ToQUIC, noPause}}

	laptopWakes = report.Cost("the laptop wakes", "ms")
	upExits     = report.Cost("from SIGTERM until warrend up has exited, with a shell open", "ms")
)

// An echo is a connection through `warren forward`, and the column for its figures.
type echo struct {
	*outage.Flow
	out report.Column
}

func measureOutages(b *harness.Bench) {
	var table report.Table
	var transports []string
	for _, system := range b.Systems.Select(systems...) {
		transports = append(transports, harness.Transport(system))
	}
	mesh := func(t *harness.Trial) *outage.Site {
		return addWorkloads(outage.NewMesh(t, t.Rig, netlab.Link{}), transports)
	}
	up := func(t *harness.Trial) *outage.Site { return addWorkloads(outage.NewUp(t, t.Rig), transports) }
	timeEvents(b, &table, mesh, meshEvents)
	if b.Rows.Has("laptop") {
		b.Trial(func(t *harness.Trial) { timeWakes(t, mesh(t), &table, b.Rounds) })
	}
	timeEvents(b, &table, up, upEvents)
	if b.Rows.Has("restart") {
		for _, transport := range transports {
			b.Trial(func(t *harness.Trial) { timeExits(t, transport, column(&table, transport), b.Rounds) })
		}
	}
	timeEvents(b, &table, func(t *harness.Trial) *outage.Site {
		s := addWorkloads(outage.NewMesh(t, t.Rig, outage.Distant), []string{auto})
		s.AwaitQUIC()
		return s
	}, transportEvents)
	if len(table.Targets) > 0 {
		b.Paragraph("Each figure is the longest pause in an echo through `warren forward` that sends 1 KB every %v, across network namespaces. "+
			"It counts from the fault, or else from the new address, from the laptop's waking or from the readiness of `warrend up`. "+
			"Where there are several gateways, the user enters at another than the agent's, and new connections go to the failed one and a spare in turn. "+
			"The agent on `%s` has a round trip of %v.", interval, auto, 2*outage.Distant.Delay)
		b.Print(&table)
	}
}

func addWorkloads(s *outage.Site, transports []string) *outage.Site {
	for _, transport := range transports {
		s.AddWorkload(transport)
	}
	return s
}

func column(table *report.Table, transport string) report.Column {
	return table.Column(map[string]string{"websocket": harness.WarrenWSS, "quic": harness.WarrenQUIC, auto: auto}[transport])
}

func startEchoes(s *outage.Site, l *outage.Laptop, table *report.Table) (echoes []echo) {
	for _, w := range s.Workloads {
		client, service := w.Dial(l.Host, l.Forward(w, outage.TCPService))
		go outage.Echo(service)
		echoes = append(echoes, echo{outage.StartFlow("the echo of "+w.Name, client, client, interval), column(table, w.Name)})
	}
	return echoes
}

// record waits for longer than the first sign of life, because a connection may move twice.
func record(t *harness.Trial, echoes []echo, m report.Metric, since time.Time) {
	check := func() {
		for _, e := range echoes {
			must.Do(t, e.Check())
		}
	}
	check()
	time.Sleep(time.Second)
	check()
	for _, e := range echoes {
		e.out.Add(m, report.Milliseconds(e.LongestPause(since)))
	}
}

func finish(t *harness.Trial, echoes []echo) {
	for _, e := range echoes {
		must.Do(t, e.Finish())
	}
}

func timeEvents(b *harness.Bench, table *report.Table, start func(*harness.Trial) *outage.Site, events []timedEvent) {
	events = slices.DeleteFunc(slices.Clone(events), func(e timedEvent) bool { return !b.Rows.Has(e.row) })
	if len(events) == 0 {
		return
	}
	b.Trial(func(t *harness.Trial) {
		s := start(t)
		echoes := startEchoes(s, s.Laptop, table)
		for range b.Rounds {
			for _, e := range events {
				if e.Name != outage.ToQUIC.Name { // The agent begins that by itself.
					harness.SleepBeforeFault()
				}
				s.Run(e.Event, func(since time.Time) { record(t, echoes, report.Cost(e.Name, "ms"), since) })
			}
		}
		finish(t, echoes)
		for _, e := range events {
			for _, echo := range echoes {
				echo.out.Limit(report.Cost(e.Name, "ms"), e.limit)
			}
		}
	})
}

// timeWakes has a laptop for each round, so that they can all sleep at once.
func timeWakes(t *harness.Trial, s *outage.Site, table *report.Table, rounds int) {
	echoes, wakes := make([][]echo, rounds), make([]func() time.Time, rounds)
	for round := range rounds {
		l := s.AddLaptop()
		echoes[round] = startEchoes(s, l, table)
		time.Sleep(time.Second + rand.N(time.Second)) //nolint:gosec // It is only jitter.
		wakes[round] = l.Sleep()
	}
	for round, wake := range wakes {
		record(t, echoes[round], laptopWakes, wake())
		finish(t, echoes[round])
	}
	for _, e := range echoes[0] {
		e.out.Limit(laptopWakes, 2000)
	}
}

func timeExits(t *harness.Trial, transport string, out report.Column, rounds int) {
	s, sshd := outage.NewUp(t, t.Rig), must.Get(t.NewSSHD())(t)
	sshd.Server.Host = s.Machine.Host
	must.Do(t, must.Get(t.Start(sshd.Server))(t).WaitLog("listening"))
	w := s.AddWorkload(transport, rig.Service{Name: "ssh", Port: sshd.Port, Protocol: "TCP", Access: "owner"})
	shell := must.Get(t.Terminal(s.Laptop.Command("warren", "ssh", w.Name, "-o", "IdentityFile="+sshd.Key, "-o", "RequestTTY=force")))(t)
	use := func(n int) error {
		_, err := shell.Type(fmt.Sprintf("echo $((%d + 1000))\n", n), fmt.Sprint(n+1000, "\r\n"))
		return err
	}
	must.Do(t, use(0))
	for round := range rounds {
		harness.SleepBeforeFault()
		began := time.Now()
		must.Do(t, s.Entry.Process.Stop(syscall.SIGTERM))
		out.Add(upExits, report.Milliseconds(time.Since(began)))
		must.Do(t, errors.Join(s.Entry.Start(), use(round+1)))
	}
	// The terminal closes once ssh and its ProxyCommand have both ended.
	if _, err := shell.Type("exit\n", "no such output"); !errors.Is(err, io.EOF) {
		t.Fatalf("the shell has not ended: %v", err)
	}
	out.Limit(upExits, 3000)
}
