package xds

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/warren-rde/warren/internal/proxystatus"
	"github.com/warren-rde/warren/internal/usertoken"
)

// A request is one of either protocol.
type request struct {
	node           *core.Node
	typeURL, nonce string
	rejection      *status.Status
	// In the delta protocol, names are added to the subscription. Otherwise they replace it.
	names, unsubscribe []string
	versions           map[string]string
}

// A response is one of either protocol. In the state-of-the-world one, it has all resources.
type response struct {
	typeURL, nonce string
	resources      []*discovery.Resource
	removed        []string
}

// A wire is a stream in one of the protocols.
type wire interface {
	receive() (request, error)
	encode(response) proto.Message
	SendMsg(any) error
}

// A stream is one client. Past identify, its fields are guarded by Server.mu.
type stream struct {
	delta bool
	end   context.CancelCauseFunc
	wake  chan struct{}
	// envoy is nil for a gateway, and bind is then not valid.
	envoy *usertoken.Claims
	bind  netip.Addr

	proxy   proxystatus.Proxy
	catalog catalog
	watches map[string]*watch
	nonce   uint64
}

// serve runs a stream. Only this goroutine sends, and it holds no lock while it
// does, so a client that does not read holds up nobody else.
func (s *Server) serve(ctx context.Context, w wire, delta bool) error {
	first, err := w.receive()
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	st := &stream{delta: delta, end: end, wake: make(chan struct{}, 1), watches: map[string]*watch{}}
	if st.proxy.Protocol = "sotw"; delta {
		st.proxy.Protocol = "delta"
	}
	if err := st.identify(ctx, first.node); err != nil {
		return err
	}
	if err := s.join(st); err != nil {
		return err
	}
	defer s.leave(st)

	// Only the handler's return unblocks receive, so this cannot be waited for.
	go func() {
		req, err := first, error(nil)
		for ; err == nil; req, err = w.receive() {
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
		s.advance() // What was marked may have come to nothing.
		s.mu.Unlock()
		// This comes second, so that nothing from after a revocation is sent.
		if err := context.Cause(ctx); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, r := range responses {
			message := w.encode(r)
			s.metrics.sentBytes.Add(float64(proto.Size(message)))
			if err := w.SendMsg(message); err != nil {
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

// mark notes changes to the stream's catalog.
func (st *stream) mark(changed []key, why cause) {
	for _, k := range changed {
		w := st.watches[k.typeURL]
		switch {
		case w == nil || !w.wants(k.name):
		case st.catalog[k.typeURL][k.name] == nil && w.sent[k.name] == "":
			delete(w.marked, k.name) // It came and went while the client was not reading.
		default:
			w.mark(k.name, why)
			st.signal()
		}
	}
}

// oldest returns the earliest cause that the client has not answered for.
func (st *stream) oldest() (oldest cause, owes bool) {
	consider := func(c cause) {
		if !owes || c.at.Before(oldest.at) {
			oldest, owes = c, true
		}
	}
	for _, w := range st.watches {
		if len(w.pushes) > 0 {
			consider(w.pushes[0].cause)
		} else if w.pending() {
			consider(w.due)
		}
	}
	return oldest, owes
}

func (s *Server) handle(st *stream, req request) {
	if !slices.Contains(order, req.typeURL) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.advance()
	defer st.signal()
	// A subscription that comes before the answer to a response follows from that.
	why := cause{s.updates, time.Now()}
	if oldest, owes := st.oldest(); owes {
		why.update = oldest.update
	}

	w, existing := st.watches[req.typeURL], st.catalog[req.typeURL]
	first := w == nil
	if first {
		w = newWatch()
		st.watches[req.typeURL] = w
		w.owe(why)
	} else if nonce, err := strconv.ParseUint(req.nonce, 10, 64); err == nil {
		s.answer(st, w, nonce, req)
	}
	// At first no names mean all, and in the older protocol they go on doing so.
	if whole := req.typeURL == resource.ListenerType || req.typeURL == resource.ClusterType; whole && len(req.names) == 0 && (first || !st.delta && len(w.names) == 0) {
		req.names = []string{"*"}
	}
	if !st.delta {
		req.names, req.unsubscribe = difference(w, req.names)
	}
	for _, name := range req.unsubscribe {
		w.unsubscribe(name)
	}
	for _, name := range req.names {
		w.subscribe(name, existing, why)
	}
	for name, version := range req.versions {
		if first && version != "" && w.wants(name) {
			w.sent[name] = version
			w.mark(name, why)
		}
	}
}

func (s *Server) answer(st *stream, w *watch, nonce uint64, req request) {
	answered := w.answer(nonce)
	for _, p := range answered {
		s.metrics.pushSeconds.Observe(time.Since(p.at).Seconds())
	}
	if req.rejection == nil || len(answered) == 0 {
		return
	}
	if w.rejected == nil {
		w.rejected = map[string]bool{}
	}
	kind, reason := path.Ext(req.typeURL)[1:], clip(req.rejection.GetMessage(), 1024)
	// Only the text says which resources were at fault. If it names none, all count.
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

// difference turns a whole list of names into a change to a subscription.
func difference(w *watch, names []string) (added, removed []string) {
	old := make(map[string]bool, len(w.names))
	for name := range w.names {
		old[name] = true
	}
	for _, prefix := range w.prefixes {
		old[prefix+"*"] = true
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !old[name] {
			added = append(added, name)
		}
		delete(old, name)
	}
	for name := range old {
		removed = append(removed, name)
	}
	return added, removed
}

// collect returns the responses that are due, in an order that makes before it
// breaks: what is referred to is added first, and removed last.
func (st *stream) collect() (responses []response) {
	var later []func()
	for _, typeURL := range order {
		w := st.watches[typeURL]
		// Whole lists of listeners are long, so they wait until the last is answered.
		if w == nil || !w.pending() || !st.delta && typeURL == resource.ListenerType && len(w.pushes) > 0 {
			continue
		}
		owed, why := w.owed, w.due
		respond := func(changed []*discovery.Resource, removed []string) {
			st.nonce++
			p := push{cause: why, nonce: st.nonce}
			for _, r := range changed {
				p.names = append(p.names, r.GetName())
			}
			w.pushed(p)
			responses = append(responses, response{typeURL, strconv.FormatUint(st.nonce, 10), changed, removed})
		}

		changed, removed := w.take(st.catalog[typeURL])
		if typeURL == resource.ClusterType && st.envoy != nil {
			st.resendEndpoints(changed, why)
		}
		leaf := typeURL == resource.ListenerType || typeURL == resource.VirtualHostType
		switch {
		case !owed && len(changed)+len(removed) == 0:
		case !st.delta:
			w.rejected = nil
			respond(st.whole(typeURL), nil)
		case leaf || len(removed) == 0:
			respond(changed, removed)
		default:
			if owed || len(changed) > 0 {
				respond(changed, nil)
			}
			later = append(later, func() { respond(nil, removed) })
		}
	}
	for _, respond := range slices.Backward(later) {
		respond()
	}
	return responses
}

// resendEndpoints is for Envoy, which keeps a changed cluster out of use until it
// has had that one's endpoints again.
func (st *stream) resendEndpoints(clusters []*discovery.Resource, why cause) {
	if w := st.watches[resource.EndpointType]; w != nil && len(clusters) > 0 {
		for name := range w.names {
			w.subscribe(name, nil, why)
		}
	}
}

func (st *stream) whole(typeURL string) (all []*discovery.Resource) {
	for name := range st.watches[typeURL].sent {
		all = append(all, st.catalog[typeURL][name])
	}
	return all
}
