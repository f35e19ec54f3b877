package xds

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/grpc"

	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/version"
)

const (
	// fetchTimeout is how long a change waits for what it names. A foreign server
	// need not answer for a resource that it lacks.
	fetchTimeout = 5 * time.Second
	// maxReasons bounds the length of a rejection.
	maxReasons = 5
)

// ClientConfig describes a Client.
type ClientConfig struct {
	// Node is the ID by which the server knows the gateway.
	Node string
	// Foreign means that the server is not Warren's, and StateOfTheWorld that it is
	// followed in the older protocol.
	Foreign, StateOfTheWorld bool
	// Apply gets each change, with all that it names. Calls do not overlap.
	Apply  func(proxyconfig.Change)
	Logger *slog.Logger
}

// A Client follows a gateway's configuration by ADS. It remembers what it has, so
// a new delta stream, to any replica, brings only the differences.
type Client struct {
	config  ClientConfig
	node    *core.Node
	decoder decoder

	types map[string]*subscription
	// needs has the resources that each one names.
	needs   map[key][]key
	pending proxyconfig.Change
	applied bool

	// mu is for Dump: only the goroutine in Follow changes held.
	mu   sync.Mutex
	held catalog
}

// A subscription is the state of one resource type.
type subscription struct {
	// names counts the resources that need each one.
	names map[string]int
	// changes has the names that the server has yet to be told of, with whether they are wanted.
	changes map[string]bool
	// awaited is set from asking for something new until the next response.
	awaited bool
	// version is that of the last accepted response, and nonce that of the last one.
	version, nonce string
}

// NewClient returns a Client that has nothing yet.
func NewClient(config ClientConfig) *Client {
	c := &Client{
		config: config, decoder: decoder{foreign: config.Foreign, delta: !config.StateOfTheWorld},
		node: &core.Node{
			Id: config.Node, Cluster: "warren", UserAgentName: "warren",
			UserAgentVersionType: &core.Node_UserAgentVersion{UserAgentVersion: version.String()},
		},
		types: map[string]*subscription{}, needs: map[key][]key{}, held: catalog{},
	}
	for _, typeURL := range order {
		c.types[typeURL], c.held[typeURL] = &subscription{names: map[string]int{}}, map[string]*discovery.Resource{}
	}
	c.need([]key{{resource.ClusterType, "*"}, {resource.ListenerType, "*"}}, 1)
	return c
}

// Follow runs one stream until it fails or ctx ends. It calls answered, unless that
// is nil, for each response. Calls must not overlap.
func (c *Client) Follow(ctx context.Context, conn grpc.ClientConnInterface, answered func()) error {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	line, err := c.dial(ctx, conn)
	if err != nil {
		return err
	}
	running.Go(func() { line.sendAll(ctx) })
	running.Go(func() { line.receiveAll(ctx) })

	for _, typeURL := range order {
		sub := c.types[typeURL]
		if sub.nonce, sub.changes = "", nil; len(sub.names) > 0 {
			line.send(ctx, c.opening(typeURL))
		}
	}
	var overdue <-chan time.Time
	for {
		select {
		case err := <-line.failed:
			return err
		case <-overdue:
			overdue = nil
			c.giveUp()
		case resp := <-line.responses:
			if answered != nil {
				answered()
			}
			rejection := c.handle(resp)
			// Subscriptions come first, so that the server knows that more is due.
			for _, typeURL := range order {
				if typeURL != resp.typeURL && len(c.types[typeURL].changes) > 0 {
					line.send(ctx, c.request(typeURL, false, nil))
				}
			}
			if c.flush() {
				overdue = nil
			} else if overdue == nil && (c.applied || c.config.Foreign) {
				overdue = time.After(fetchTimeout)
			}
			if c.types[resp.typeURL] != nil {
				line.send(ctx, c.request(resp.typeURL, true, rejection))
			}
		}
	}
}

// flush applies what is pending, unless something that it names is on its way.
func (c *Client) flush() bool {
	for _, sub := range c.types {
		if sub.awaited {
			return false
		}
	}
	c.config.Apply(c.pending)
	c.pending, c.applied = proxyconfig.Change{}, true
	return true
}

func (c *Client) giveUp() {
	for typeURL, sub := range c.types {
		if sub.awaited {
			sub.awaited = false
			c.config.Logger.Warn("going on without resources that the xDS server has not sent", "type", path.Ext(typeURL)[1:])
		}
	}
	c.flush()
}

// handle takes in a response, and returns why it is rejected. A bad resource keeps
// its last good version. A whole state is taken entirely or not at all, but of a
// delta the good part is, as the server will not send that again.
func (c *Client) handle(resp received) error {
	sub := c.types[resp.typeURL]
	if sub == nil {
		return nil
	}
	sub.nonce = resp.nonce
	good, problems := c.decodeAll(resp)
	rejection := errors.Join(problems[:min(len(problems), maxReasons)]...)
	if rejection != nil {
		c.config.Logger.Error("rejected a configuration and kept the last good one", "type", path.Ext(resp.typeURL)[1:], "reason", rejection)
		if c.config.StateOfTheWorld {
			return rejection
		}
	}
	sub.awaited, sub.version = false, resp.version

	c.mu.Lock()
	defer c.mu.Unlock()
	held, removed := c.held[resp.typeURL], resp.removed
	if c.config.StateOfTheWorld && sub.names["*"] > 0 {
		removed = slices.DeleteFunc(slices.Collect(maps.Keys(held)), func(name string) bool { return good[name].Resource != nil })
	}
	for name, r := range good {
		if !c.wants(key{resp.typeURL, name}) || bytes.Equal(held[name].GetResource().GetValue(), r.GetResource().GetValue()) {
			if held[name] != nil {
				held[name] = r.Resource // Its version may be new.
			}
			continue
		}
		held[name] = r.Resource
		r.put(&c.pending)
		c.setNeeds(key{resp.typeURL, name}, r.needs)
	}
	for _, name := range removed {
		c.drop(key{resp.typeURL, name})
	}
	return rejection
}

type goodResource struct {
	*discovery.Resource
	decoded
}

func (c *Client) decodeAll(resp received) (good map[string]goodResource, problems []error) {
	good = make(map[string]goodResource, len(resp.resources))
	for _, r := range resp.resources {
		if r.GetResource() == nil {
			continue // It only says that one is still there, or has never been.
		}
		out, err := c.decoder.decode(resp.typeURL, r.GetResource())
		if _, twice := good[out.name]; twice {
			err = errors.New("it is there twice")
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", out.name, err))
			continue
		}
		r.Name, r.Resource.TypeUrl = out.name, resp.typeURL // One copy of each string is enough.
		good[out.name] = goodResource{r, out}
	}
	return good, problems
}

func (c *Client) wants(k key) bool {
	names := c.types[k.typeURL].names
	folder, _ := path.Split(k.name)
	return names[k.name] > 0 || names["*"] > 0 || names[folder+"*"] > 0
}

// drop removes a resource, and with it those that only it needed. The caller holds mu.
func (c *Client) drop(k key) {
	if c.held[k.typeURL][k.name] != nil {
		delete(c.held[k.typeURL], k.name)
		remove(&c.pending, k)
		c.setNeeds(k, nil)
	}
}

func (c *Client) setNeeds(k key, needs []key) {
	old := c.needs[k]
	if c.needs[k] = needs; len(needs) == 0 {
		delete(c.needs, k)
	}
	c.need(needs, 1)
	c.need(old, -1)
}

func (c *Client) need(keys []key, change int) {
	for _, k := range keys {
		sub := c.types[k.typeURL]
		before := sub.names[k.name]
		if sub.names[k.name] += change; before > 0 && before+change > 0 {
			continue
		}
		if sub.changes == nil {
			sub.changes = map[string]bool{}
		}
		if sub.changes[k.name] = change > 0; change > 0 {
			sub.awaited = true
			continue
		}
		delete(sub.names, k.name)
		sub.awaited = sub.awaited && len(sub.names) > 0
		c.drop(k)
		if _, isGlob := glob(k.name); isGlob {
			for name := range c.held[k.typeURL] {
				if held := (key{k.typeURL, name}); !c.wants(held) {
					c.drop(held)
				}
			}
		}
	}
}

// Dump writes the resources that have been accepted as JSON, without their secrets.
func (c *Client) Dump(w io.Writer) error {
	c.mu.Lock()
	snapshot := c.held.clone()
	c.mu.Unlock()
	return dump(w, snapshot)
}
