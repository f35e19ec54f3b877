package rig

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// EnvoyProgram returns what ENVOY_BIN names, or else the name to find on PATH.
func EnvoyProgram() string { return cmp.Or(os.Getenv("ENVOY_BIN"), "envoy") }

// FindEnvoy returns the path of EnvoyProgram.
func FindEnvoy() (string, error) {
	path, err := exec.LookPath(EnvoyProgram())
	if err != nil {
		return "", fmt.Errorf("%w; make tools installs it", err)
	}
	return path, nil
}

// EnvoyCommand runs Envoy on a configuration file.
func EnvoyCommand(config string) Command {
	return Command{Program: EnvoyProgram(), Args: []string{"-c", config, "--disable-hot-restart", "--concurrency", "2"}}
}

// An Envoy is an unmodified Envoy that runs on a bootstrap from `warren envoy-bootstrap`.
type Envoy struct {
	*Process
	// Dir has its files, and Admin is the address of its admin interface.
	Dir, Admin string
	// Host is where Start runs it. Admin is on that host's loopback.
	Host Host

	rig *Rig
}

// NewEnvoy writes the bootstrap of an Envoy that is to serve on an address, which no
// gateway may have. The flags are for envoy-bootstrap.
func (r *Rig) NewEnvoy(cli CLI, ip string, flags ...string) (*Envoy, error) {
	port, err := r.Ports(1)
	if err != nil {
		return nil, err
	}
	e := &Envoy{Dir: filepath.Join(r.Dir, fmt.Sprint("envoy-", port)), Admin: Loopback(port), rig: r}
	_, err = cli.Output(append([]string{"envoy-bootstrap", "--out", e.Dir, "--bind", ip, "--envoy-admin-port", fmt.Sprint(port)}, flags...)...)
	return e, err
}

// Start runs Envoy, and does not wait for it to be ready.
func (e *Envoy) Start() (err error) {
	command := EnvoyCommand(filepath.Join(e.Dir, "envoy.yaml"))
	command.Host = e.Host
	e.Process, err = e.rig.Start(command)
	return err
}

// StartEnvoy is NewEnvoy and Start, and waits until it serves.
func (r *Rig) StartEnvoy(cli CLI, ip string, flags ...string) (*Envoy, error) {
	e, err := r.NewEnvoy(cli, ip, flags...)
	if err == nil {
		err = e.Start()
	}
	if err != nil {
		return nil, err
	}
	return e, Poll(Timeout, e.Ready)
}

// Ready returns nil if Envoy runs and says that it is ready.
func (e *Envoy) Ready() error {
	_, err := e.Get("/ready")
	return cmp.Or(e.Alive(), err)
}

// Get returns a page of the admin interface.
func (e *Envoy) Get(path string) (string, error) { return httpGet("http://"+e.Admin+path, nil) }

// Sum adds up the counters and gauges whose names match a regular expression. It fails if there are none.
func (e *Envoy) Sum(pattern string) (total int, err error) {
	page, err := e.Get("/stats?filter=" + url.QueryEscape(pattern))
	if err == nil && page == "" {
		err = fmt.Errorf("no statistic of Envoy's matches %s", pattern)
	}
	for line := range strings.Lines(page) {
		_, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		n, _ := strconv.Atoi(value) // A histogram counts for nothing.
		total += n
	}
	return total, err
}
