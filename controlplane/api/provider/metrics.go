package provider

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/metric"
)

var verbLabels = map[corepb.Verb]string{corepb.Verb_VERB_PUT: "put", corepb.Verb_VERB_DELETE: "delete", corepb.Verb_VERB_ACTION: "action"}

type metrics struct {
	operations *prometheus.CounterVec
	retries    prometheus.Counter
	seconds    prometheus.Histogram
}

func newMetrics(p *Provider) metrics {
	registry := p.Registerer
	if registry != nil {
		registry = prometheus.WrapRegistererWith(prometheus.Labels{"provider": p.Namespace}, registry)
	}
	in := metric.In(registry, "core")
	in.Flag("controller_up", "1 while the provider's controller answers. A sidecar that is only a store and a queue has none.", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.down == nil
	})

	kinds := metric.By("queue", operationsQueue, eventsQueue, "inboxes", "jobs", "dead", "other")
	byKind := func(add func(sum float64, backlog queue.Backlog) float64) func() map[string]float64 {
		return func() map[string]float64 {
			sums := map[string]float64{}
			for queue, backlog := range p.Queues.Backlogs() {
				kind := kindOf(queue)
				sums[kind] = add(sums[kind], backlog)
			}
			return sums
		}
	}
	in.GaugesFunc("queue_items", "Records in a provider's queues, whether waiting or being worked on. All replicas count the same ones.", kinds,
		byKind(func(sum float64, b queue.Backlog) float64 { return sum + float64(b.Items) }))
	in.GaugesFunc("queue_overdue_seconds", "Time for which the first record in a provider's queue has been due without a worker taking it.", kinds,
		byKind(func(longest float64, b queue.Backlog) float64 { return max(longest, b.Overdue.Seconds()) }))

	return metrics{
		operations: in.Counters("operations_total", "Operations that a controller has brought to an end.",
			metric.By("verb", "put", "delete", "action"), metric.By("outcome", "succeeded", "failed")),
		retries: in.Counter("operation_retries_total", "Attempts at an operation that broke off, and will be repeated."),
		seconds: in.Histogram("operation_seconds", "Time from the request for an operation to its end.", prometheus.ExponentialBuckets(0.01, 3, 12)),
	}
}

// kindOf bounds the label, as a controller can name any number of queues.
func kindOf(name string) string {
	switch {
	case name == operationsQueue, name == eventsQueue:
		return name
	case strings.HasSuffix(name, queue.DeadSuffix) && strings.HasPrefix(name, jobQueuePrefix):
		return "dead"
	case strings.HasPrefix(name, jobQueuePrefix):
		return "jobs"
	case strings.HasPrefix(name, inboxesPrefix):
		return "inboxes"
	}
	return "other"
}

func (m metrics) ended(op *operation) {
	m.operations.WithLabelValues(verbLabels[op.Verb], strings.ToLower(op.status())).Inc()
	m.seconds.Observe(max(op.Ended.Sub(op.Started).Seconds(), 0)) // Another machine may have started it.
}
