// Package provider does for one namespace of resource types all that is not its
// controller's own logic: the HTTP API, storage, operations and notifications.
// It runs in a sidecar, and in the control plane for the built-in types.
//
// Every resource type is a Type, which gives it the contract's verbs. A controller's types
// are kept in records. The control plane mounts those that are stored in other ways.
//
// A controller's resource, its operation and the changes that it has yet to announce are one
// record. So accepting a request is one write, which no crash can cut in two, and
// the record's lease is what allows one operation at a time.
package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/backoff"
)

// The defaults of a Config.
const (
	DefaultLease        = 15 * time.Second
	DefaultOperationTTL = 24 * time.Hour
	DefaultRetryAfter   = time.Second
)

const (
	describeInterval = 2 * time.Second
	// downInterval takes its place while the controller does not answer.
	downInterval = 100 * time.Millisecond
	// callTimeout bounds every call of the controller but an operation's or a job's.
	callTimeout = 20 * time.Second
	// startTimeout lets a request that comes as the provider starts be served.
	startTimeout = 2 * time.Second
	workers      = 64
)

// Config describes a provider.
type Config struct {
	// Namespace is such as Example.Data.
	Namespace string
	Store     store.Records
	// Queues are those of Store. Their caller runs them.
	Queues     *queue.Queues
	Controller Controller
	Log        *slog.Logger
	// Registerer is optional.
	Registerer prometheus.Registerer
	// Builtins is optional.
	Builtins Builtins

	// Lease is how long the work of a process that died waits for another.
	Lease time.Duration
	// OperationTTL is how long an operation can be read after its end.
	OperationTTL time.Duration
	// RetryAfter is how long clients are asked to wait between polls.
	RetryAfter time.Duration
}

// A Provider serves one namespace. Any number may share a store.
type Provider struct {
	Config
	mounted router
	metrics metrics
	// catalog is nil until the controller has first answered.
	catalog atomic.Pointer[catalog]

	mu sync.Mutex
	// up is closed while the controller answers, and down says why it does not.
	up   chan struct{}
	down error
}

var namespacePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{0,30}(\.[A-Za-z][A-Za-z0-9]{0,30}){1,2}$`)

// checkNamespace says what is wrong with a provider's namespace.
func checkNamespace(namespace string) error {
	if !namespacePattern.MatchString(namespace) {
		return fmt.Errorf("%.100q is no provider's namespace: that is two or three words of letters and digits with dots between, such as Example.Data", namespace)
	}
	return nil
}

// CheckRegistrable is checkNamespace for any but the built-in provider.
func CheckRegistrable(namespace string) error {
	if strings.HasPrefix(strings.ToLower(namespace), "warren.") {
		return errors.New("namespaces that start with Warren are kept for built-in types")
	}
	return checkNamespace(namespace)
}

// New returns a provider that does not know its types until Run has asked.
func New(config Config) *Provider {
	config.Lease = cmp.Or(config.Lease, DefaultLease)
	config.OperationTTL = cmp.Or(config.OperationTTL, DefaultOperationTTL)
	config.RetryAfter = cmp.Or(config.RetryAfter, DefaultRetryAfter)
	p := &Provider{Config: config, up: make(chan struct{}), down: errors.New("it has not been asked yet")}
	p.metrics = newMetrics(p)
	return p
}

// Run does the provider's background work until ctx ends.
func (p *Provider) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		p.Queues.Consume(ctx, queue.Consumer{Queue: operationsQueue, Workers: workers, Lease: p.Lease, Ready: p.awaitController, Handle: p.runOperation})
	})
	running.Go(func() { p.expireOperations(ctx) })

	jobs := map[string]context.CancelFunc{}
	for {
		pause := describeInterval
		if err := p.describe(ctx); err != nil {
			pause = downInterval
		} else {
			p.followJobQueues(ctx, jobs, &running)
		}
		if !backoff.Sleep(ctx, pause) {
			return
		}
	}
}

func (p *Provider) describe(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	description, err := p.Controller.Describe(bounded)
	if old := p.catalog.Load(); err == nil && (old == nil || !proto.Equal(old.DescribeResponse, description)) {
		var c *catalog
		if c, err = newCatalog(description); err == nil {
			c.router = newRouter(p.catalogRoutes(c))
			p.catalog.Store(c)
		} else {
			err = fmt.Errorf("its description is wrong: %w", err)
		}
	}
	if ctx.Err() == nil {
		p.setDown(err)
	}
	return err
}

func (p *Provider) setDown(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch was := p.down; {
	case err == nil && was != nil:
		close(p.up)
		p.Log.Debug("the controller is ready", "provider", p.Namespace)
	case err != nil && was == nil:
		p.up = make(chan struct{})
		fallthrough
	case err != nil && status.Code(err) != status.Code(was), err != nil && status.Code(err) == codes.Unknown && err.Error() != was.Error():
		p.Log.Warn("waiting for the controller", "provider", p.Namespace, "reason", err)
	}
	p.down = err
}

// checkDown marks the controller as down if err says so, which keeps further work from it. It returns err.
func (p *Provider) checkDown(err error) error {
	if status.Code(err) == codes.Unavailable {
		p.setDown(err)
	}
	return err
}

func (p *Provider) awaitController(ctx context.Context) error {
	p.mu.Lock()
	up := p.up
	p.mu.Unlock()
	select {
	case <-up:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Provider) awaitCatalog(ctx context.Context) (*catalog, error) {
	if c := p.catalog.Load(); c != nil {
		return c, nil
	}
	bounded, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	_ = p.awaitController(bounded) // Describe says why.
	_, err := p.Describe(ctx)
	return p.catalog.Load(), err
}

// A Description is what the control plane needs to know of a provider.
type Description struct {
	Namespace     string   `json:"namespace"`
	Types         []string `json:"types"`
	Subscriptions []string `json:"subscriptions"`
}

// Describe fails while the controller does not answer.
func (p *Provider) Describe(context.Context) (Description, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.down != nil {
		return Description{}, p.controllerFailed(p.down)
	}
	c := p.catalog.Load()
	d := Description{Namespace: p.Namespace, Subscriptions: c.GetSubscriptions()}
	for _, t := range c.GetTypes() {
		d.Types = append(d.Types, t.GetName())
	}
	return d, nil
}
