package admin

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/internal/logging"
	"github.com/warren-rde/warren/internal/metric"
)

// Logs has the counts of what a process could not write where it belongs.
type Logs struct {
	// Dropped counts lines, and the others count audit records.
	Dropped, Diverted, Lost func() int64
}

// CountLogs registers metrics for those counts.
func CountLogs(registry prometheus.Registerer, logs Logs) {
	in := metric.In(registry, "log")
	in.CounterFunc("dropped_lines_total", logging.DroppedHelp, func() float64 { return float64(logs.Dropped()) })
	in.CounterFunc("audit_diverted_total", "Audit records that went to the main log, because they could not be written to the audit log's file.",
		func() float64 { return float64(logs.Diverted()) })
	in.CounterFunc("audit_lost_total", "Audit records that could not be written to the main log either.",
		func() float64 { return float64(logs.Lost()) })
}
