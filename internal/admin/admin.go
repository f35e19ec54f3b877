// Package admin serves a server process's health, metrics, configuration and profiles.
package admin

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/version"
)

// NewRegistry returns a registry with the metrics that every process has.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), BuildInfo())
	return registry
}

// BuildInfo returns the metric that says which build a process runs.
func BuildInfo() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "warren_build_info", Help: "This is always 1. Its labels give the program's version.",
		ConstLabels: prometheus.Labels{"version": version.String(), "goversion": runtime.Version()},
	}, func() float64 { return 1 })
}

// Config is what is served.
type Config struct {
	Metrics prometheus.Gatherer
	Ready   func() bool
	// Dump, if set, writes the configuration as JSON, without its secrets.
	Dump func(io.Writer) error
	// Profiles are off by default: the port has no login, and they reveal more than the rest.
	Profiles bool
}

// maxConnections keeps the port's clients from using up the process's descriptors.
const maxConnections = 32

// Serve answers on l until stop is called.
func Serve(l net.Listener, config Config) (stop func() error) {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(config.Metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !config.Ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	if config.Dump != nil {
		mux.HandleFunc("GET /config_dump", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if config.Dump(w) != nil {
				panic(http.ErrAbortHandler) // Part of a dump must not look like all of it.
			}
		})
	}
	if config.Profiles {
		// Not pprof.Cmdline: the command line may hold a secret.
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	}

	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, ConnState: descriptors.ShedOldest(maxConnections)}
	server.SetKeepAlivesEnabled(false)
	done := make(chan error, 1)
	go func() { done <- server.Serve(l) }()
	return func() error {
		server.Close()
		if err := <-done; !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("admin port %s: %w", l.Addr(), err)
		}
		return nil
	}
}

// Listen opens a TCP port, and on failure names the flag that chooses another.
func Listen(ip netip.Addr, port uint16, flag string) (net.Listener, error) {
	l, err := net.Listen("tcp", netip.AddrPortFrom(ip, port).String())
	if err != nil {
		return nil, fmt.Errorf("%w; choose another with %s", err, flag)
	}
	return l, nil
}
