package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/rig"
)

var sleepSuite = suite{
	name:       "sleep",
	rows:       []string{"wake", "writes"},
	contenders: []string{warrenWSS, warrenQUIC, warrenMesh},
	run:        runSleep,
}

const (
	// Wakes go round several workloads that each rest for a ttl in between. One
	// that cycled faster would run into the gateway's pacing of its agent's reports.
	sleepers = 12
	wakeTTL  = time.Second
	// directStarts is how often a round starts the command without Warren.
	directStarts = 30
)

var (
	ownStart     = metric{label: "the command's own start-up, median", unit: "ms", lowerIsBetter: true}
	addedMedian  = metric{label: "added to that by a wake, median", unit: "ms", lowerIsBetter: true}
	addedTail    = metric{label: "added to that by a wake, 99th percentile", unit: "ms", lowerIsBetter: true}
	decideMedian = metric{label: "from a connection until the leader has decided, median", unit: "ms", lowerIsBetter: true}
	decideTail   = metric{label: "from a connection until the leader has decided, 99th percentile", unit: "ms", lowerIsBetter: true}
)

func runSleep(b *bench) (err error) {
	b.printf("\nThe workloads are supervised commands. A round is %d wakes, one at a time, each from the user's dial to the end of the answer, "+
		"less the median of %d starts without Warren; so the command's own spread counts against Warren. A decision is timed when a watch of etcd has it. "+
		"This etcd does not sync to disk. Writes are all of etcd's transactions, status included, over %d times a `ttl` of %v.\n",
		b.wakes, directStarts, writesSpan, writesTTL)
	var res results
	var targets []target
	for _, name := range []string{warrenWSS, warrenQUIC, warrenMesh} {
		if b.rows.has("wake") && b.contenders.has(name) {
			err = errors.Join(err, b.withRig(func(r *rig.Rig) error { return measureWakes(r, name, b.rounds, b.wakes, res.of(name)) }))
			targets = append(targets, limitOn(&res, addedMedian, name, 50), limitOn(&res, addedTail, name, 150), limitOn(&res, decideTail, name, 100))
		}
	}
	// No transport has a part in these.
	if b.rows.has("writes") && b.contenders.has(warrenWSS) {
		err = errors.Join(err, b.withRig(func(r *rig.Rig) error { return countWrites(r, b.rounds, res.of(warrenWSS)) }))
		for _, use := range uses {
			targets = append(targets, limitOn(&res, use.metric(), warrenWSS, 5))
		}
	}
	b.figures(&res)
	b.targets(targets)
	return err
}

// A sleeper is a backend that an agent stops and starts.
type sleeper struct {
	uid string
	// front is its TCP service at a gateway, and back the same at the backend.
	front, back string
}

// addSleepers connects their agents to the first gateway. Users go to the last.
func (in *installation) addSleepers(r *rig.Rig, n int, transport string, ttl time.Duration) ([]sleeper, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	admin, err := in.admin()
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	var all []sleeper
	for i := range n {
		port, err := r.Ports(2)
		if err != nil {
			return nil, err
		}
		w := workload(fmt.Sprint("sleeper", i), port+1)
		w.Spec.TTL = new(intstr.FromString(ttl.String()))
		w.Spec.Services = append(w.Spec.Services, crds.Service{
			Name: "tcp", Port: int32(port), Protocol: crds.ProtocolTCP, ExternalPort: int32(in.FirstTCPPort + i),
		})
		token, err := declare(admin, w)
		if err != nil {
			return nil, err
		}
		if w, err = admin.Get(context.Background(), w.Namespace, w.Name); err != nil {
			return nil, err
		}
		agent := in.gateways[0].Agent(token)
		agent.Transport, agent.Flags = transport, append([]string{"--", self}, backendArgs(port)...)
		if _, err := r.Connect(agent); err != nil {
			return nil, err
		}
		s := sleeper{string(w.UID), in.gateways[len(in.gateways)-1].Addr(in.FirstTCPPort + i), rig.Loopback(port)}
		if err := rig.Poll(rig.Timeout, func() error { return visit(s.front, 0) }); err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	return all, nil
}

func measureWakes(r *rig.Rig, contender string, rounds, wakes int, record recorder) error {
	transport, gateways := transports[contender], 1
	if contender == warrenMesh {
		transport, gateways = transports[warrenWSS], 2
	}
	in, err := install(r, 1, gateways)
	if err != nil {
		return err
	}
	decisions, err := watchScale(in.etcdURL)
	if err != nil {
		return err
	}
	defer decisions.close()
	all, err := in.addSleepers(r, sleepers, transport, wakeTTL)
	if err != nil {
		return err
	}
	for range rounds {
		own, err := timeDirectStarts(r)
		if err != nil {
			return err
		}
		var added, decided []float64
		var errs tally
		for n := range wakes {
			s := all[n%len(all)]
			if err := s.awaitSleep(decisions); err != nil {
				return err
			}
			began := time.Now()
			err := visit(s.front, uint64(n))
			took := millisecondsSince(began)
			if errs.note(err); err != nil {
				continue
			}
			at, err := decisions.wokenAfter(s.uid, began)
			if err != nil {
				return err
			}
			added, decided = append(added, took-own), append(decided, at.Sub(began).Seconds()*1e3)
		}
		record(ownStart, tally{}, own)
		record(addedMedian, errs, median(added))
		record(addedTail, errs, quantile(added, 0.99))
		record(decideMedian, errs, median(decided))
		record(decideTail, errs, quantile(decided, 0.99))
	}
	return nil
}

// awaitSleep returns once the command is gone, so that a wake has to start it.
func (s sleeper) awaitSleep(decisions *scaleWatch) error {
	return watch(func() error {
		if phase := decisions.of(s.uid).phase; phase != sleep.Asleep {
			return fmt.Errorf("an idle workload is in the phase %q", phase)
		}
		conn, err := dial(s.back, 0)
		if err != nil {
			return nil
		}
		conn.Close()
		return errors.New("the command of a sleeping workload still listens")
	})
}

// timeDirectStarts returns the median of the milliseconds from starting the command
// until it has served a visit.
func timeDirectStarts(r *rig.Rig) (float64, error) {
	port, err := r.Ports(2)
	if err != nil {
		return 0, err
	}
	var times []float64
	for range directStarts {
		began := time.Now()
		p, err := startChild(r, rig.Host{}, backendArgs(port)...)
		if err != nil {
			return 0, err
		}
		for err := visit(rig.Loopback(port), 0); err != nil; err = visit(rig.Loopback(port), 0) {
			if time.Since(began) > rig.Timeout {
				return 0, errors.Join(err, p.Alive())
			}
			time.Sleep(200 * time.Microsecond)
		}
		times = append(times, millisecondsSince(began))
		p.Kill()
	}
	return median(times), nil
}
