//go:build linux

// Package node is the daemon on each Kubernetes node. It mirrors the leader's
// service list into the kernel, reports the traffic that the kernel has seen, and
// holds clients while a Service wakes. It needs no access to Kubernetes.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/internal/coordination"
)

const (
	upkeepInterval = time.Second
	// holdLease is how long the kernel goes on holding packets after the daemon has hung.
	holdLease = 5 * time.Second
	// settleTime is how long the node waits before it agrees to an announcement. Packets that the
	// kernel was classifying when holding began are recorded within that time.
	settleTime = 50 * time.Millisecond
)

// Config configures a Daemon.
type Config struct {
	// Name is the node's name in Kubernetes.
	Name string
	// SyncInterval is how often activity is read from the kernel.
	SyncInterval time.Duration
	// MaxResponseWait is how long a connection whose last data went to a Service counts as use.
	MaxResponseWait time.Duration
	// NICs names the interfaces that lead off the node. By default they are found.
	NICs []string
	// NICHook and PodHook are empty for the best that each interface allows.
	NICHook, PodHook bpf.Hook
	// Cgroup is where the node's cgroups are mounted, or "" to do without socket hooks.
	Cgroup string
	// Probers names the programs whose connections are probes.
	Probers []string
	// TranslatesAtConnect says that a ClusterIP is seen only by the socket hooks,
	// which cannot tell whether its client is one to ignore.
	TranslatesAtConnect bool

	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

// A Daemon watches the traffic of one node.
type Daemon struct {
	config   Config
	datapath *bpf.Datapath
	hooks    *hooks
	health   *health
	// work has tasks for the loop, which owns all the fields below.
	work chan func()

	member    *coordination.Member
	prober    *prober
	services  map[netip.Addr]*service
	endpoints *endpoints
	// addresses are the node's own, on which it serves NodePorts.
	addresses                    []netip.Addr
	hookProblem, requestsProblem error
	// unlisted has the Services that a listing under way has not named yet.
	unlisted map[netip.Addr]bool
	// agreeSoon is the agreement to send when settled fires, and agreeNext is the one after it.
	agreeSoon, agreeNext func()
	settled              <-chan time.Time
	heldBytes            int
	probeRequests        []probeRequest
}

// New loads and attaches the eBPF programs, or says what the node lacks. The programs watch nothing
// until Run has received the service list. Call Close when done.
func New(config Config) (*Daemon, error) {
	if config.SyncInterval <= 0 {
		return nil, errors.New("the sync interval must be above zero")
	}
	datapath, err := bpf.Load(config.Probers)
	if err != nil {
		return nil, err
	}
	d := &Daemon{config: config, datapath: datapath, work: make(chan func(), 64), services: map[netip.Addr]*service{}}
	d.health = newHealth(config.Registerer, config.Logger, datapath.Lost)
	if d.hooks, err = newHooks(config, datapath); err != nil {
		datapath.Close()
		return nil, err
	}
	d.endpoints = newEndpoints(datapath, d.hooks.socketsSeenAsPackets())
	d.addresses, d.hookProblem = d.hooks.sync()
	if d.prober, err = newProber(datapath); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close detaches the programs.
func (d *Daemon) Close() {
	if d.prober != nil {
		d.prober.conntrackConn.Close()
	}
	d.hooks.close()
	d.datapath.Close()
}

// Ready reports whether the daemon has received the service list and is connected to etcd.
func (d *Daemon) Ready() bool { return d.health.connected.Load() }

// Run serves until ctx ends, and waits for an etcd that is away. It may be called only once.
func (d *Daemon) Run(ctx context.Context, etcd *clientv3.Client) error {
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer d.prober.running.Wait()
	defer stop(nil)

	d.member = coordination.NewMember(coordination.MemberConfig{
		Client: etcd, Node: d.config.Name, Pushed: d.health.pushed, Connected: d.health.setConnected, Logger: d.config.Logger,
		Deliver: func(ctx context.Context, batch coordination.Batch, agree func()) {
			// Waiting for each batch keeps a listing from piling up in memory.
			done := make(chan struct{})
			posted := d.post(ctx, func() {
				d.receive(batch, agree)
				close(done)
			})
			if posted {
				select {
				case <-done:
				case <-ctx.Done():
				}
			}
		},
	})
	d.reportProblem()
	running.Go(func() { d.member.Run(ctx) })
	running.Go(func() {
		d.hooks.follow(ctx, func(addresses []netip.Addr, problem error) {
			d.post(ctx, func() { d.setAddresses(addresses, problem) })
		})
	})
	failed := make(chan error, 1)
	running.Go(func() { failed <- d.readWakeEvents(ctx) })
	return d.loop(ctx, failed)
}

// post queues a task for the loop. It returns false if ctx ends first.
func (d *Daemon) post(ctx context.Context, f func()) bool {
	select {
	case d.work <- f:
		return true
	case <-ctx.Done():
		return false
	}
}

func (d *Daemon) readWakeEvents(ctx context.Context) error {
	defer context.AfterFunc(ctx, d.datapath.StopWakeEvents)()
	for {
		event, err := d.datapath.NextWakeEvent()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading held packets: %w", err)
		}
		d.post(ctx, func() { d.handleWakeEvent(event) })
	}
}

func (d *Daemon) loop(ctx context.Context, failed <-chan error) error {
	d.datapath.HoldFor(holdLease)
	reading, upkeep := time.NewTicker(d.config.SyncInterval), time.NewTicker(upkeepInterval)
	defer reading.Stop()
	defer upkeep.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case f := <-d.work:
			f()
		case <-d.settled:
			d.agree()
		case <-reading.C:
			d.readActivity()
		case <-upkeep.C:
			d.datapath.HoldFor(holdLease)
			d.upkeep()
		}
		d.startProbes(ctx)
	}
}

func (d *Daemon) upkeep() {
	now := bpf.Now()
	for ip, s := range d.services {
		d.checkDeadlines(s, now)
		if s.forgetAt != 0 && now > s.forgetAt {
			d.remove(ip)
		}
	}
	d.endpoints.retry()
	d.reportProblem()
	d.health.services.Set(float64(len(d.services)))
	d.health.heldBytes.Set(float64(d.heldBytes))
	d.health.summarize()
}

// reportProblem keeps the leader from trusting a node that misses traffic.
func (d *Daemon) reportProblem() {
	problem := ""
	if err := cmp.Or(d.hookProblem, d.endpoints.problem, d.requestsProblem); err != nil {
		problem = err.Error()
	}
	d.health.setProblem(problem)
	d.member.SetProblem(problem)
}
