// Package instance describes one running gateway to all of its stages: its identity, its
// log and metrics, its control plane, and how far it has come in starting or stopping.
package instance

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/dataplane/internal/uplink"
)

// An Instance is safe for concurrent use.
type Instance struct {
	// ID is random for each start. Name is shown to people.
	ID, Name string
	Log      *slog.Logger
	Metrics  *Metrics
	// Uplink is the connection to the control plane. It is set before any stage is created.
	Uplink *uplink.Uplink

	// Context ends when the gateway has drained, or when Stop gives a reason to fail.
	Context context.Context
	Stop    context.CancelCauseFunc
	// Workers are the goroutines that the gateway waits for before it exits.
	Workers sync.WaitGroup

	// Configured is set once the first configuration has been applied, and Draining
	// once the gateway has been told to stop.
	Configured, Draining atomic.Bool
}

// New registers the gateway's metrics, unless registry is nil.
func New(name string, log *slog.Logger, registry prometheus.Registerer) *Instance {
	ctx, stop := context.WithCancelCause(context.Background())
	return &Instance{ID: rand.Text(), Name: name, Log: log, Metrics: newMetrics(registry), Context: ctx, Stop: stop}
}
