//go:build linux

package main

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

// knockEvery is how often a new user tries while the agent is away.
const knockEvery = 100 * time.Millisecond

var gatewayPartition = metric{label: "from a silent partition of the agent's gateway until a user is served", unit: "ms", lowerIsBetter: true}

func (b *bench) measurePartition() (err error) {
	if !b.rows.has(partitionRow) {
		return nil
	}
	b.printf("\nAn idle agent's gateway loses all its packets. From that moment the balancer sends new flows to a live one, "+
		"and a user connects to a third gateway every %v.\n", knockEvery)
	var res results
	var targets []target
	for _, name := range []string{warrenWSS, warrenQUIC} {
		if !b.contenders.has(name) {
			continue
		}
		for round := 0; round < b.rounds && err == nil; round++ {
			err = b.withLab(func(lab *netlab.Lab, r *rig.Rig) error {
				return partitionGateway(lab, r, transports[name], res.of(name))
			})
		}
		targets = append(targets, limitOn(&res, gatewayPartition, name, 15000))
	}
	b.figures(&res)
	b.targets(targets)
	return err
}

func partitionGateway(lab *netlab.Lab, r *rig.Rig, transport string, record recorder) error {
	hosts, err := addHosts(lab, 5)
	if err != nil {
		return err
	}
	work, balancer, entry, holder, spare := hosts[0], hosts[1], hosts[2], hosts[3], hosts[4]
	to, err := startBackend(r, work.Host)
	if err != nil {
		return err
	}
	in, err := installInLab(lab, r, balancer, entry, holder, spare)
	if err != nil {
		return err
	}
	if err := balancer.Balance("tcp", in.HTTPSPort, holder); err != nil {
		return err
	}
	front, token, err := in.expose(to, in.gateways[0])
	if err != nil {
		return err
	}

	protocol := map[string]string{"websocket": "tcp", "quic": "udp"}[transport]
	if err := balancer.Balance(protocol, in.HTTPSPort, holder); err != nil {
		return err
	}
	server := fmt.Sprintf("wss://%s:%d", balancer.IP, in.HTTPSPort)
	if _, err := r.Connect(rig.Agent{Host: work.Host, Server: server, Token: token, CAFile: in.CAFile, Transport: transport}); err != nil {
		return err
	}
	if err := errors.Join(rig.Poll(rig.Timeout, front.check), balancer.Balance(protocol, in.HTTPSPort, spare)); err != nil {
		return err
	}
	awaitFault()
	if err := in.gateways[1].WaitMetric(1, "warren_gateway_agents"); err != nil {
		return err
	}

	began := time.Now()
	fault, err := lab.CutOff(holder)
	if err != nil {
		return err
	}
	served, err := knock(front.tcp)
	if err == nil {
		record(gatewayPartition, tally{}, served.Sub(began).Seconds()*1e3)
	}
	return errors.Join(err, fault.Heal())
}

// knock returns when the first user was served. Users do not wait for each other,
// because the early ones are stuck on the way to the lost gateway.
func knock(addr string) (time.Time, error) {
	var users sync.WaitGroup
	defer users.Wait()
	first := make(chan time.Time, 1)
	for range rig.Timeout / knockEvery {
		users.Go(func() {
			if visit(addr, 0) == nil {
				select {
				case first <- time.Now():
				default:
				}
			}
		})
		select {
		case served := <-first:
			return served, nil
		case <-time.After(knockEvery):
		}
	}
	return time.Time{}, fmt.Errorf("nobody was served in %v", rig.Timeout)
}
