// Package client follows an ADS server for a gateway, and decodes its resources
// into proxyconfig values.
package client

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/grpc"

	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/version"
	"github.com/warren-rde/warren/xds"
)

const (
	// fetchTimeout is how long a change waits for the resources that it refers to.
	// A foreign server need not answer for a resource that it lacks.
	fetchTimeout = 5 * time.Second
	// rejectionPause is the time between two rejections of one version.
	rejectionPause = time.Second
	// maxReasons bounds the number of errors in a rejection.
	maxReasons = 5
)

// Config describes a Client.
type Config struct {
	// Node is the ID by which the server knows the gateway.
	Node string
	// Foreign means that the server is not Warren's, and StateOfTheWorld that the
	// client uses that protocol instead of delta.
	Foreign, StateOfTheWorld bool
	// Apply gets each change, with every resource that it refers to. Calls do not overlap.
	Apply  func(proxyconfig.Change)
	Logger *slog.Logger
}

// A Client follows a gateway's configuration by ADS. It remembers what it has, so
// a new delta stream, to any replica, brings only the differences.
type Client struct {
	config  Config
	node    *core.Node
	decoder decoder

	types map[string]*subscription
	// refs has the keys that each resource refers to.
	refs map[xds.Key][]xds.Key
	// routed has the clusters that each of a foreign server's resources routes to. dangling has
	// those of them that did not exist when a change was last applied.
	routed   map[xds.Key][]string
	dangling map[string]bool
	pending  proxyconfig.Change
	applied  bool

	// mu lets Dump read resources. Only the goroutine in Follow changes it.
	mu        sync.Mutex
	resources xds.Set
}

// A subscription is the state of one resource type.
type subscription struct {
	// names has the reference count of each subscribed name.
	names map[string]int
	// changes has the names that the server has yet to be told of, with whether they are wanted.
	changes map[string]bool
	// awaited has the names that have been asked for and not answered.
	awaited map[string]bool
	// rejection is why the last response was not accepted, and rejectedVersion is its version.
	rejection       error
	rejectedVersion string
	// version is the version of the last accepted response. nonce is the nonce of the last
	// response.
	version, nonce string
}

// New returns a Client that has nothing yet.
func New(config Config) *Client {
	c := &Client{
		config: config, decoder: decoder{foreign: config.Foreign, delta: !config.StateOfTheWorld},
		node: &core.Node{
			Id: config.Node, Cluster: "warren", UserAgentName: "warren", ClientFeatures: []string{xds.FeatureUDP},
			UserAgentVersionType: &core.Node_UserAgentVersion{UserAgentVersion: version.String()},
		},
		types: map[string]*subscription{}, refs: map[xds.Key][]xds.Key{}, routed: map[xds.Key][]string{}, resources: xds.NewSet(),
	}
	for _, typeURL := range xds.Types {
		c.types[typeURL] = &subscription{names: map[string]int{}, awaited: map[string]bool{}}
	}
	c.addRefs([]xds.Key{{Type: resource.ClusterType, Name: "*"}, {Type: resource.ListenerType, Name: "*"}}, 1)
	return c
}

// Follow runs one stream until it fails or ctx ends. It calls onResponse, if it is
// not nil, for each response. Calls must not overlap.
func (c *Client) Follow(ctx context.Context, conn grpc.ClientConnInterface, onResponse func()) error {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	stream, err := c.dial(ctx, conn)
	if err != nil {
		return err
	}
	running.Go(func() { stream.sendAll(ctx) })
	running.Go(func() { stream.receiveAll(ctx) })

	for _, typeURL := range xds.Types {
		sub := c.types[typeURL]
		sub.nonce, sub.changes, sub.rejectedVersion = "", nil, ""
		if len(sub.names) > 0 {
			stream.send(ctx, c.initialRequest(typeURL))
		}
	}
	var fetchDeadline, repeatNack <-chan time.Time
	for {
		select {
		case err := <-stream.failed:
			return err
		case <-fetchDeadline:
			fetchDeadline = nil
			c.applyPartial()
		case <-repeatNack:
			repeatNack = nil
			for typeURL, sub := range c.types {
				if sub.rejection != nil && sub.rejectedVersion != "" {
					stream.send(ctx, c.request(typeURL, true, sub.rejection))
				}
			}
		case resp := <-stream.responses:
			if onResponse != nil {
				onResponse()
			}
			sub := c.types[resp.TypeUrl]
			if sub == nil {
				continue
			}
			sub.nonce = resp.Nonce
			// Some servers answer each rejection with the same version again, at once.
			if sub.rejection != nil && resp.SystemVersionInfo != "" && resp.SystemVersionInfo == sub.rejectedVersion {
				if repeatNack == nil {
					repeatNack = time.After(rejectionPause)
				}
				continue
			}
			c.handle(sub, resp)
			// Subscriptions precede the ACK, so that the server knows the change is incomplete.
			for _, typeURL := range xds.Types {
				if typeURL != resp.TypeUrl && len(c.types[typeURL].changes) > 0 {
					stream.send(ctx, c.request(typeURL, false, nil))
				}
			}
			if c.flush() {
				fetchDeadline = nil
			} else if fetchDeadline == nil && (c.applied || c.config.Foreign) {
				fetchDeadline = time.After(fetchTimeout)
			}
			stream.send(ctx, c.request(resp.TypeUrl, true, sub.rejection))
		}
	}
}

// Dump writes the resources that have been accepted as JSON, without their secrets.
func (c *Client) Dump(w io.Writer) error {
	c.mu.Lock()
	snapshot := c.resources.Clone()
	c.mu.Unlock()
	return snapshot.Dump(w)
}
