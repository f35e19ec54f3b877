package xds

import (
	"context"
	"io"
	"log/slog"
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
	// rejectionPause is the time between two rejections of one version.
	rejectionPause = time.Second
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
	needs map[key][]key
	// routed has the clusters that each of a foreign server's resources leads to, and
	// dangling those that did not exist when a change was last applied.
	routed   map[key][]string
	dangling map[string]bool
	pending  proxyconfig.Change
	applied  bool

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
	// awaited has the names that have been asked for and not answered.
	awaited map[string]bool
	// rejection is why the last response was not accepted, and rejectedVersion is its version.
	rejection       error
	rejectedVersion string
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
		types: map[string]*subscription{}, needs: map[key][]key{}, routed: map[key][]string{}, held: catalog{},
	}
	for _, typeURL := range order {
		c.types[typeURL], c.held[typeURL] = &subscription{names: map[string]int{}, awaited: map[string]bool{}}, map[string]*discovery.Resource{}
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
		if sub.nonce, sub.changes, sub.rejectedVersion = "", nil, ""; len(sub.names) > 0 {
			line.send(ctx, c.opening(typeURL))
		}
	}
	var overdue, insist <-chan time.Time
	for {
		select {
		case err := <-line.failed:
			return err
		case <-overdue:
			overdue = nil
			c.giveUp()
		case <-insist:
			insist = nil
			for typeURL, sub := range c.types {
				if sub.rejection != nil && sub.rejectedVersion != "" {
					line.send(ctx, c.request(typeURL, true, sub.rejection))
				}
			}
		case resp := <-line.responses:
			if answered != nil {
				answered()
			}
			sub := c.types[resp.typeURL]
			if sub == nil {
				continue
			}
			// Some servers answer each rejection with the same version again, at once.
			if sub.nonce = resp.nonce; sub.rejection != nil && resp.version != "" && resp.version == sub.rejectedVersion {
				if insist == nil {
					insist = time.After(rejectionPause)
				}
				continue
			}
			c.handle(sub, resp)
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
			line.send(ctx, c.request(resp.typeURL, true, sub.rejection))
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
