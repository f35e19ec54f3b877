package main

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/test/rig"
)

const (
	memoryRow = "memory"
	// settle is the quiet before memory is read. No collector is run for it.
	settle = 500 * time.Millisecond
	// perAddress keeps below a gateway's limit for one client.
	perAddress = 5000
)

var (
	gatewayPerConnection = metric{label: "gateway memory per idle connection", unit: "KB", lowerIsBetter: true}
	agentPerConnection   = metric{label: "agent memory per idle connection", unit: "KB", lowerIsBetter: true}
	idleAgent            = metric{label: "memory of an idle agent", unit: "MB", lowerIsBetter: true}
)

// measureMemory starts a contender anew, because a heap that has been under
// load has room to take connections without growing.
func measureMemory(r *rig.Rig, c contender, count int, record recorder) error {
	if c.name == noTunnel {
		return nil
	}
	t, err := c.open(r)
	if err != nil {
		return err
	}
	held, err := t.hold(count, record)
	defer held.close()
	if err != nil {
		return err
	}
	// A tunnel that had dropped its connections would look thrifty.
	_, errs := held.finish()
	record(gatewayPerConnection, errs)
	record(agentPerConnection, errs)
	record(idleAgent, tally{}, held.agentBefore/1e6)
	return nil
}

// A holding is many idle connections.
type holding struct {
	conns []*client
	// cost is the tunnel's processor time for opening them.
	cost        time.Duration
	agentBefore float64
}

// hold opens connections that each carry a message, and records the memory that they take.
func (t *tunnel) hold(count int, record recorder) (*holding, error) {
	h, first := &holding{conns: make([]*client, count)}, t.held
	t.held += uint64(count)
	gatewayBefore, agentBefore, errBefore := t.memory()
	h.agentBefore = agentBefore
	var errs tally
	var errCPU error
	h.cost, errCPU = cpuDuring(t.processes(), func() {
		errs = h.each(func(n uint64) (err error) {
			if h.conns[n], err = dialFrom(fmt.Sprint("127.0.0.", 1+(first+n)/perAddress), t.tcp, rig.Timeout); err != nil {
				return err
			}
			return echo(h.conns[n], n)
		})
	})
	gateway, agent, errAfter := t.memory()
	if err := errors.Join(errBefore, errCPU, errAfter); err != nil {
		return h, err
	}
	record(gatewayPerConnection, errs, (gateway-gatewayBefore)/float64(count)/1e3)
	record(agentPerConnection, errs, (agent-agentBefore)/float64(count)/1e3)
	return h, nil
}

func (h *holding) each(do task) tally { return spread(8, len(h.conns), func() worker { return do }) }

// finish sends a last message on each connection, and returns how many answered.
func (h *holding) finish() (int, tally) {
	var answered atomic.Int64
	errs := h.each(func(n uint64) error {
		if h.conns[n] == nil {
			return nil // It has been counted as an error.
		}
		err := h.conns[n].exchange(wantOnce, n+1)
		if err == nil {
			answered.Add(1)
		}
		return err
	})
	return int(answered.Load()), errs
}

func (h *holding) close() {
	for _, conn := range h.conns {
		if conn != nil {
			conn.Close()
		}
	}
}

func (t *tunnel) memory() (gateways, agents float64, err error) {
	time.Sleep(settle)
	gateways, errGateways := resident(t.gateways...)
	agents, errAgents := resident(t.agents...)
	return gateways, agents, errors.Join(errGateways, errAgents)
}
