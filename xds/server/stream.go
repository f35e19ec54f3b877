package server

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/warren-rde/warren/internal/proxystatus"
	"github.com/warren-rde/warren/internal/usertoken"
	"github.com/warren-rde/warren/xds"
)

// A stream is one client. After identify, its fields are guarded by Server.mu.
type stream struct {
	delta bool
	end   context.CancelCauseFunc
	wake  chan struct{}
	// envoy is nil for a gateway, and bind is then not valid.
	envoy *usertoken.Claims
	bind  netip.Addr
	// udp says that the client has xds.FeatureUDP.
	udp bool

	proxy     proxystatus.Proxy
	resources xds.Set
	watches   map[string]*watch
	nonce     uint64
}

// serve runs a stream. Only this goroutine sends, and it holds no lock while it does, so a client
// that does not read cannot block other clients.
func (s *Server) serve(rpc grpc.ServerStream, delta bool) error {
	first, err := receive(rpc, delta)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(rpc.Context())
	defer end(nil)
	st := &stream{delta: delta, end: end, wake: make(chan struct{}, 1), watches: map[string]*watch{}}
	st.udp = slices.Contains(first.GetNode().GetClientFeatures(), xds.FeatureUDP)
	st.proxy.Protocol = "sotw"
	if delta {
		st.proxy.Protocol = "delta"
	}
	if err := st.identify(ctx, first.GetNode()); err != nil {
		return err
	}
	if err := s.addStream(st); err != nil {
		return err
	}
	defer s.removeStream(st)

	// serve cannot wait for this goroutine, because only serve's return unblocks receive.
	go func() {
		req, err := first, error(nil)
		for ; err == nil; req, err = receive(rpc, delta) {
			s.handle(st, req)
		}
		end(err)
	}()
	for {
		select {
		case <-ctx.Done():
		case <-st.wake:
		}
		s.mu.Lock()
		responses := st.collect()
		s.notifyProgress() // The marked names may have needed no response.
		s.mu.Unlock()
		// Checking after collect ensures that a revoked Envoy gets no later change.
		if err := context.Cause(ctx); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, r := range responses {
			var message proto.Message = r
			if !delta {
				message = toStateOfTheWorld(r)
			}
			s.metrics.sentBytes.Add(float64(proto.Size(message)))
			if err := rpc.SendMsg(message); err != nil {
				return err
			}
		}
	}
}

func (st *stream) signal() {
	select {
	case st.wake <- struct{}{}:
	default:
	}
}

// mark notes changes to the stream's resources.
func (st *stream) mark(changed []xds.Key, cause trigger) {
	for _, k := range changed {
		w := st.watches[k.Type]
		switch {
		case w == nil || !w.wants(k.Name):
		case st.resources[k.Type][k.Name] == nil && w.sent[k.Name] == "":
			delete(w.marked, k.Name) // The resource was added and removed while the client was not reading.
		default:
			w.mark(k.Name, cause)
			st.signal()
		}
	}
}

// oldestUnacked returns the earliest trigger that the client has not acknowledged.
func (st *stream) oldestUnacked() (oldest trigger, unacked bool) {
	consider := func(c trigger) {
		if !unacked || c.at.Before(oldest.at) {
			oldest, unacked = c, true
		}
	}
	for _, w := range st.watches {
		if len(w.pushes) > 0 {
			consider(w.pushes[0].trigger)
		} else if w.pending() {
			consider(w.due)
		}
	}
	return oldest, unacked
}

func (s *Server) handle(st *stream, req *discovery.DeltaDiscoveryRequest) {
	if !slices.Contains(xds.Types, req.TypeUrl) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.notifyProgress()
	defer st.signal()
	// A subscription that arrives before an ACK was caused by that response, so it
	// belongs to the same update.
	cause := trigger{s.updates, time.Now()}
	if oldest, unacked := st.oldestUnacked(); unacked {
		cause.update = oldest.update
	}

	w, existing := st.watches[req.TypeUrl], st.resources[req.TypeUrl]
	first := w == nil
	if first {
		w = newWatch()
		if req.TypeUrl == resource.ListenerType && !st.udp {
			w.withheld = xds.UDPListeners
		}
		st.watches[req.TypeUrl] = w
		w.requireResponse(cause)
	} else if nonce, err := strconv.ParseUint(req.ResponseNonce, 10, 64); err == nil {
		s.handleAck(st, w, nonce, req)
	}
	// An empty first request subscribes to all listeners or clusters. In the
	// state-of-the-world protocol, later empty requests keep that wildcard.
	hasWildcard := req.TypeUrl == resource.ListenerType || req.TypeUrl == resource.ClusterType
	subscribe, unsubscribe := req.ResourceNamesSubscribe, req.ResourceNamesUnsubscribe
	if hasWildcard && len(subscribe) == 0 && (first || !st.delta && len(w.names) == 0) {
		subscribe = []string{"*"}
	}
	if !st.delta {
		subscribe, unsubscribe = diffSubscription(w, subscribe)
	}
	for _, name := range unsubscribe {
		w.unsubscribe(name)
	}
	for _, name := range subscribe {
		w.subscribe(name, existing, cause)
	}
	for name, version := range req.InitialResourceVersions {
		if first && version != "" && w.wants(name) {
			w.sent[name] = version
			w.mark(name, cause)
		}
	}
}

// handleAck records an ACK or a NACK.
func (s *Server) handleAck(st *stream, w *watch, nonce uint64, req *discovery.DeltaDiscoveryRequest) {
	answered := w.ack(nonce)
	for _, p := range answered {
		s.metrics.pushSeconds.Observe(time.Since(p.at).Seconds())
	}
	if req.ErrorDetail == nil || len(answered) == 0 {
		return
	}
	if w.rejected == nil {
		w.rejected = map[string]bool{}
	}
	kind, reason := xds.TypeName(req.TypeUrl), xds.Truncate(req.ErrorDetail.GetMessage(), 1024)
	// Only the error text says which resources were at fault. If it names none, all count as
	// rejected.
	names := answered[len(answered)-1].names
	if named := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(reason, name) }); len(named) > 0 {
		names = named
	}
	for _, name := range names {
		if w.sent[name] != "" {
			w.rejected[name] = true
		}
	}
	st.proxy.Rejection = proxystatus.Rejection{Time: time.Now().UTC().Truncate(time.Second), Type: kind, Reason: reason}
	s.metrics.rejections.Inc()
	s.log.Error("a proxy rejected its configuration", "proxy", st.proxy.Name, "type", kind, "reason", reason)
}

// diffSubscription turns a whole list of names into a change to a subscription.
func diffSubscription(w *watch, names []string) (added, removed []string) {
	old := maps.Clone(w.names)
	for _, prefix := range w.prefixes {
		old[prefix+"*"] = true
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !old[name] {
			added = append(added, name)
		}
		delete(old, name)
	}
	return added, slices.Collect(maps.Keys(old))
}

// collect returns the responses that are due, in make-before-break order: a resource is added
// before the resources that refer to it, and removed after them.
func (st *stream) collect() (responses []*discovery.DeltaDiscoveryResponse) {
	var removals []func()
	for _, typeURL := range xds.Types {
		w := st.watches[typeURL]
		// A full list of listeners is large, so the next list waits until the previous one is
		// acknowledged.
		if w == nil || !w.pending() || !st.delta && typeURL == resource.ListenerType && len(w.pushes) > 0 {
			continue
		}
		mustRespond, cause := w.mustRespond, w.due
		respond := func(changed []*discovery.Resource, removed []string) {
			st.nonce++
			p := push{trigger: cause, nonce: st.nonce}
			for _, r := range changed {
				p.names = append(p.names, r.GetName())
			}
			w.recordPush(p)
			responses = append(responses, &discovery.DeltaDiscoveryResponse{
				TypeUrl: typeURL, Nonce: strconv.FormatUint(st.nonce, 10), Resources: changed, RemovedResources: removed,
			})
		}

		changed, removed := w.takeChanges(st.resources[typeURL])
		if typeURL == resource.ClusterType && st.envoy != nil {
			st.resendEndpoints(changed, cause)
		}
		leaf := typeURL == resource.ListenerType || typeURL == resource.VirtualHostType
		switch {
		case !mustRespond && len(changed)+len(removed) == 0:
		case !st.delta:
			w.rejected = nil
			respond(st.fullState(typeURL), nil)
		case leaf || len(removed) == 0:
			respond(changed, removed)
		default:
			if mustRespond || len(changed) > 0 {
				respond(changed, nil)
			}
			removals = append(removals, func() { respond(nil, removed) })
		}
	}
	for _, respond := range slices.Backward(removals) {
		respond()
	}
	return responses
}

// resendEndpoints marks all endpoints, because Envoy does not use a changed cluster
// until it has received its endpoints again.
func (st *stream) resendEndpoints(clusters []*discovery.Resource, cause trigger) {
	if w := st.watches[resource.EndpointType]; w != nil && len(clusters) > 0 {
		for name := range w.names {
			w.subscribe(name, nil, cause)
		}
	}
}

func (st *stream) fullState(typeURL string) (all []*discovery.Resource) {
	for name := range st.watches[typeURL].sent {
		all = append(all, st.resources[typeURL][name])
	}
	return all
}
