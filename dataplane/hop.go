package dataplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"time"

	"github.com/warren-rde/warren/internal/tunnel"
)

// accepted is the byte with which a gateway says that it holds the agent. The
// other sends no data before that, so until then it is free to try elsewhere.
const accepted = 1

// A hop is the first line of a forwarded stream.
type hop struct {
	cluster, uid, service string
	client                netip.Addr // unknown for a stream that many requests share
}

func (h hop) String() string {
	client := "-"
	if h.client.IsValid() {
		client = h.client.String()
	}
	return h.cluster + " " + h.uid + " " + h.service + " " + client
}

// parseHop ignores fields that a later version may add.
func parseHop(line string) (hop, error) {
	fields := strings.Split(line, " ")
	if len(fields) < 4 {
		return hop{}, fmt.Errorf("%q is not the start of a forwarded stream", line)
	}
	client, _ := netip.ParseAddr(fields[3])
	return hop{cluster: fields[0], uid: fields[1], service: fields[2], client: client}, nil
}

// serveHop joins a forwarded stream to an agent that is connected here.
func (g *Gateway) serveHop(stream *tunnel.Stream) {
	defer stream.Abort(tunnel.NoSession) // Unless it has ended otherwise.
	line, err := stream.ReadName()
	if err != nil {
		return
	}
	h, err := parseHop(line)
	w := g.table.workload(h.cluster)
	if err != nil || w == nil || w.uid != h.uid {
		return
	}

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stream.OnAbort(cancel)
	v := &visit{
		service: h.service, protocol: forwarded, client: h.client, began: time.Now(),
		cancel: func() { cancel(); stream.Abort(tunnel.Aborted) },
	}
	// Any other refusal means that one of the two gateways is a change behind,
	// and the other will try again.
	if refused := w.enter(v); refused == errClientLimit || refused == errWorkloadLimit {
		stream.Abort(tunnel.Overloaded)
		return
	} else if refused != nil {
		return
	}
	defer w.leave(v)

	agent, err := w.openHere(ctx, h.service)
	if code, ok := errors.AsType[tunnel.Code](err); ok {
		stream.Abort(code)
	}
	if err != nil {
		return
	}
	if _, err := stream.Write([]byte{accepted}); err != nil {
		agent.Abort(tunnel.Aborted)
		return
	}
	in, out, _ := agent.SpliceStream(stream) // The two ends have learnt of any error.
	g.record(v, h.cluster, nil, func() []slog.Attr { return byteCounts(in, out) })
}
