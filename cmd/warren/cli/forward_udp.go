package cli

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/internal/udp"
)

const (
	// maxForwardedFlows leaves most of maxForwarded to the user's other connections to the workload.
	maxForwardedFlows = 64
	// repeatErrorsAfter keeps a client that goes on sending from filling the terminal with one error.
	repeatErrorsAfter = time.Minute
)

// A udpForwarder gives each local client of a UDP service a connection to a gateway.
type udpForwarder struct {
	*app
	id, service string

	mu         sync.Mutex
	lastError  string
	reportedAt time.Time
}

// forwardUDP serves a local port until the context ends. args may have the port's number.
func (a *app) forwardUDP(w restapi.Workload, service restapi.WorkloadService, ip netip.Addr, args []string) error {
	listener, err := listenLocally("udp", ip, service.Port, args, udp.Listen)
	if err != nil {
		return err
	}
	defer context.AfterFunc(a.ctx, func() { listener.Close() })()
	if !ip.IsLoopback() {
		a.stderr.Linef("warning: whoever can reach %s gets in as you", listener.Addr())
	}
	a.stdout.Linef("Forwarding %s to %s/%s (UDP)", listener.Addr(), shortName(w), service.Name)

	f := &udpForwarder{app: a, id: w.ID, service: service.Name}
	table := udp.NewTable(udp.Limits{Flows: maxForwardedFlows, ClientFlows: maxForwardedFlows}, new(udp.Counters))
	table.Serve(listener, func(flow *udp.Flow) func() {
		return func() { f.run(flow) }
	})
	return nil
}

// run connects again whenever the flow has lost its connection and the client sends more.
func (f *udpForwarder) run(flow *udp.Flow) {
	reached := false
	err := flow.Run(func(ctx context.Context, carry func(*tunnel.Stream) error) {
		// As on a gateway's port, a flow that has had its chance and got no answer wakes nothing.
		conn, err := f.dial(ctx, !reached || flow.Answered())
		if err == nil {
			reached = true
			err = f.carryUntilEnd(ctx, conn, carry)
		}
		if ctx.Err() == nil {
			f.report(err)
		}
	})
	f.report(err)
}

// carryUntilEnd returns the gateway's reason for the end of a connection, and closes it.
func (f *udpForwarder) carryUntilEnd(ctx context.Context, conn *tunnel.Connection, carry func(*tunnel.Stream) error) error {
	defer f.hangUp(conn)
	defer context.AfterFunc(ctx, conn.Close)()
	_ = carry(conn.FlowStream()) // conn.Wait gives a more exact error.
	return conn.Wait()
}

func (f *udpForwarder) dial(ctx context.Context, wake bool) (*tunnel.Connection, error) {
	client, err := f.renewClient()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	suffix := tunnel.FlowSuffix
	if !wake {
		suffix = tunnel.FlowSuffixNoWake
	}
	return f.dialService(ctx, client, f.id, f.service+suffix)
}

// report prints an error, unless it has just been printed or only says that a flow has ended.
func (f *udpForwarder) report(err error) {
	if failure, ok := errors.AsType[*tunnel.Failure](err); err == nil || ok && failure.Reason == tunnel.CutOff {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err.Error() != f.lastError || time.Since(f.reportedAt) > repeatErrorsAfter {
		f.lastError, f.reportedAt = err.Error(), time.Now()
		Report(f.stderr, err)
	}
}
