package rig

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// A Server is a warrend process, which can be stopped and started again.
type Server struct {
	*Process
	// Command is what Start runs. It may be changed between runs.
	Command Command
	// Admin is the address of the admin port.
	Admin string

	rig *Rig
}

// NewServer prepares a warrend command with an admin port. The flags come last, and so win.
func (r *Rig) NewServer(host Host, args, flags []string) (*Server, error) {
	port, err := r.Ports(1)
	if err != nil {
		return nil, err
	}
	args = slices.Concat(args, []string{"--admin-bind", host.ip(), "--admin-port", fmt.Sprint(port)}, flags)
	return &Server{Command: Command{Host: host, Program: "warrend", Args: args}, Admin: hostPort(host.ip(), port), rig: r}, nil
}

// Start runs the server, again if it has ended, and waits until it is ready.
func (s *Server) Start() error {
	p, err := s.rig.Start(s.Command)
	if err != nil {
		return err
	}
	s.Process = p
	return Poll(Timeout, s.Ready)
}

// Ready returns nil if the server runs and says that it is ready.
func (s *Server) Ready() error {
	_, err := s.AdminGet("/readyz")
	return cmp.Or(s.Alive(), err)
}

// AdminGet returns a page of the admin port, or an error unless it is a 200.
func (s *Server) AdminGet(path string) (string, error) { return httpGet("http://"+s.Admin+path, nil) }

// httpGet returns the body of a 200, which it fetches on a new connection.
func httpGet(url string, header http.Header) (string, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	maps.Copy(request.Header, header)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: Timeout}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

// Metric returns the sum of a counter's or a gauge's series that have all the
// given labels, each as "name=value". A metric that is absent counts as zero.
func (s *Server) Metric(name string, labels ...string) (float64, error) {
	text, err := s.AdminGet("/metrics")
	if err != nil {
		return 0, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if err != nil {
		return 0, err
	}
	var sum float64
	for _, series := range families[name].GetMetric() {
		matched := 0
		for _, label := range series.GetLabel() {
			if slices.Contains(labels, label.GetName()+"="+label.GetValue()) {
				matched++
			}
		}
		if matched == len(labels) {
			sum += series.GetGauge().GetValue() + series.GetCounter().GetValue()
		}
	}
	return sum, nil
}

// WaitMetric waits until Metric returns want.
func (s *Server) WaitMetric(want float64, name string, labels ...string) error {
	return Poll(Timeout, func() error {
		got, err := s.Metric(name, labels...)
		if err == nil && got != want {
			err = fmt.Errorf("%s%v of %s is %v, want %v", name, labels, s.Name, got, want)
		}
		return err
	})
}
