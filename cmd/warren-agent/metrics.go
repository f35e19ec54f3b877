package main

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// parseMetricsAddress parses [IP:]PORT. The address is loopback unless the user spells out
// another.
func parseMetricsAddress(text string) (netip.AddrPort, error) {
	host, port := "", text
	if i := strings.LastIndex(text, ":"); i >= 0 {
		host, port = text[:i], text[i+1:]
	}
	if host == "localhost" {
		host = ""
	}
	address, err := netip.ParseAddrPort(cmp.Or(host, "127.0.0.1") + ":" + port)
	if err != nil || address.Port() == 0 {
		return address, fmt.Errorf("--metrics-listen %q must be a port from 1 to 65535, or an IP address and a port such as 0.0.0.0:9903", text)
	}
	return address, nil
}

// serveMetrics answers at /metrics until stop is called.
func serveMetrics(listen string, metrics func() []byte) (stop func(), _ error) {
	address, err := parseMetricsAddress(listen)
	if err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("%w; choose another with --metrics-listen", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = w.Write(metrics()) // It fails only if the client has gone.
	})
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(l) // Prometheus notices if it ends early, and the tunnel should go on.
	}()
	return func() {
		server.Close()
		<-done
	}, nil
}
