package main

import (
	"errors"
	"time"

	"github.com/warren-rde/warren/internal/rig"
)

const (
	memoryRow = "memory"
	// settle is the quiet before memory is read. Nobody's collector is forced.
	settle = 500 * time.Millisecond
)

var (
	gatewayPerConnection = metric{label: "gateway memory per idle connection", unit: "KB", lowerIsBetter: true}
	agentPerConnection   = metric{label: "agent memory per idle connection", unit: "KB", lowerIsBetter: true}
	idleAgent            = metric{label: "memory of an idle agent", unit: "MB", lowerIsBetter: true}
)

// measureMemory starts a contender anew, because a heap that has been under
// load has room to take connections without growing.
func measureMemory(r *rig.Rig, c contender, count int, record recorder) error {
	t, err := c.open(r)
	if err != nil || t.agent == nil {
		return err
	}
	gatewayBefore, agentBefore, err := t.memory()
	if err != nil {
		return err
	}

	conns := make([]*client, count)
	defer func() {
		for _, conn := range conns {
			if conn != nil {
				conn.Close()
			}
		}
	}()
	each := func(do task) tally { return spread(8, count, func() worker { return do }) }
	errs := each(func(n uint64) (err error) {
		if conns[n], err = dial(t.tcp, rig.Patience); err != nil {
			return err
		}
		return echo(conns[n], n)
	})
	gateway, agent, err := t.memory()
	if err != nil {
		return err
	}
	if errs.count == 0 {
		// A tunnel that had dropped its connections would look thrifty.
		errs = each(func(n uint64) error { return conns[n].exchange(wantOnce, n+1) })
	}
	record(gatewayPerConnection, errs, (gateway-gatewayBefore)/float64(count)/1e3)
	record(agentPerConnection, errs, (agent-agentBefore)/float64(count)/1e3)
	record(idleAgent, tally{}, agentBefore/1e6)
	return nil
}

func (t *tunnel) memory() (gateways, agent float64, err error) {
	time.Sleep(settle)
	gateways, err = resident(t.gateways...)
	agent, agentErr := resident(t.agent)
	return gateways, agent, errors.Join(err, agentErr)
}
