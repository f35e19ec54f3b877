package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/warren-rde/warren/internal/rig"
)

// The contenders that targets refer to.
const (
	frpTCP     = "frp-tcp"
	warrenWSS  = "warren-wss"
	warrenQUIC = "warren-quic"
	warrenMesh = "warren-mesh"
)

// A contender is one way from users to a backend.
type contender struct {
	name, about string
	// programs must be there for it to take part. Each prints its version if
	// run with --version.
	programs []string
	start    func(*rig.Rig, backend) (*tunnel, error)
}

var contenders = []contender{
	{"no-tunnel", "straight to the backend", nil, startNothing},
	{frpTCP, "multiplexed over TCP with TLS; a pool of work connections; HTTP by virtual host", frpPrograms, startFRP("tcp")},
	{"frp-quic", "the same over QUIC", frpPrograms, startFRP("quic")},
	{warrenWSS, "one gateway, configured by a control plane; the agent on wss://", warrenPrograms, startWarren("websocket", false)},
	{warrenQUIC, "the same with the agent on QUIC", warrenPrograms, startWarren("quic", false)},
	{warrenMesh, "users on one gateway and the agent, on wss://, on another; memory is that of both", warrenPrograms, startWarren("websocket", true)},
}

// A tunnel is a contender that is running.
type tunnel struct {
	entrance
	// gateways and agent are the processes at its two ends, if it has any.
	gateways []*rig.Process
	agent    *rig.Process
}

func startNothing(_ *rig.Rig, to backend) (*tunnel, error) {
	return &tunnel{entrance: entrance{tcp: rig.Loopback(to.tcpPort), http: rig.Loopback(to.httpPort), host: "localhost"}}, nil
}

// open starts the contender and waits until it serves. It gets a backend and
// ports of its own, so no sockets that others left in TIME_WAIT are in its way.
func (c contender) open(r *rig.Rig) (*tunnel, error) {
	to, err := startBackend(r, rig.Host{})
	if err != nil {
		return nil, err
	}
	t, err := c.start(r, to)
	if err == nil {
		err = rig.Poll(rig.Patience, t.check)
	}
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", c.name, err)
	}
	return t, nil
}

// version asks the contender's programs, in bin or else on PATH.
func (c contender) version(bin string) (string, error) {
	var versions []string
	for _, program := range c.programs {
		path, err := exec.LookPath(filepath.Join(bin, program))
		if err != nil {
			path = program
		}
		out, err := exec.Command(path, "--version").Output()
		if err != nil {
			return "", err
		}
		line, _, _ := strings.Cut(string(out), "\n")
		versions = append(versions, program+" "+strings.TrimPrefix(line, program+" version "))
	}
	return strings.Join(versions, ", "), nil
}
