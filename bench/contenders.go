package main

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/warren-rde/warren/test/rig"
)

// The contenders that targets refer to.
const (
	noTunnel   = "no-tunnel"
	frpTCP     = "frp-tcp"
	frpQUIC    = "frp-quic"
	frpApart   = "frp-nomux"
	ratholeTCP = "rathole"
	chiselWS   = "chisel"
	sshReverse = "ssh-R"
	twoEnvoys  = "envoy"
	warrenWSS  = "warren-wss"
	warrenQUIC = "warren-quic"
	warrenMesh = "warren-mesh"
)

// tunnelPeers dial out from the workload, as Warren does. The proxies are for reference.
var tunnelPeers = []string{frpTCP, frpQUIC, frpApart, ratholeTCP, chiselWS, sshReverse}

// A contender is one way from users to a backend.
type contender struct {
	name, about string
	// versions are commands that print a version. All must be there for it to take part.
	versions [][]string
	start    func(*rig.Rig, backend) (*tunnel, error)
}

var (
	frpVersions    = [][]string{{"frpc", "--version"}, {"frps", "--version"}}
	warrenVersions = [][]string{{"warrend", "--version"}, {"warren-agent", "--version"}}
)

var contenders = []contender{
	{noTunnel, "straight to the backend", nil, startNothing},
	{warrenWSS, "one gateway, configured by a control plane, with metrics; the agent on wss://, tracking activity for a `ttl`", warrenVersions, startWarren("websocket", false)},
	{warrenQUIC, "the same with the agent on QUIC", warrenVersions, startWarren("quic", false)},
	{warrenMesh, "users on one gateway and the agent, on wss://, on another; memory is that of both", warrenVersions, startWarren("websocket", true)},
	{frpTCP, "multiplexed over TCP with TLS; a pool of 100 work connections; HTTP by virtual host", frpVersions, peer(frp("tcp", true))},
	{frpQUIC, "the same over QUIC", frpVersions, peer(frp("quic", true))},
	{frpApart, "over TCP without multiplexing: a connection with TLS for each stream", frpVersions, peer(frp("tcp", false))},
	{ratholeTCP, "a connection for each stream, with Noise and AES-GCM; HTTP as plain bytes", [][]string{{"rathole", "--version"}}, peer(rathole)},
	{chiselWS, "SSH with AES-GCM on a WebSocket; HTTP as plain bytes", [][]string{{"chisel", "--version"}}, peer(chisel)},
	{sshReverse, "OpenSSH with AES-GCM; HTTP as plain bytes", [][]string{{"ssh", "-V"}, {"sshd", "-V"}}, peer(openSSH)},
	{"haproxy", "two, with TLS between: a connection for each stream, and HTTP/2 for HTTP", [][]string{{"haproxy", "-v"}}, peer(haproxies)},
	{twoEnvoys, "two, with HTTP/2 on TLS between; two workers each, and no statistics", [][]string{{rig.EnvoyProgram(), "--version"}}, peer(envoys)},
}

// A tunnel is a contender that is running.
type tunnel struct {
	entrance
	// gateways and agents are the processes at its two ends, if it has any.
	gateways, agents []*rig.Process
	held             uint64 // connections that hold has opened
}

func (t *tunnel) processes() []*rig.Process { return slices.Concat(t.gateways, t.agents) }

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
		err = t.await()
	}
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", c.name, err)
	}
	return t, nil
}

func (t *tunnel) await() error {
	return rig.Poll(rig.Timeout, func() error {
		for _, p := range t.processes() {
			if err := p.Alive(); err != nil {
				return err
			}
		}
		return t.check()
	})
}

var versionNumber = regexp.MustCompile(`\d+\.\d+[.p]\d+|devel`)

// version asks the contender's programs, in bin or else on PATH, and returns what the first says.
func (c contender) version(bin string) (version string, _ error) {
	for _, argv := range c.versions {
		path, err := exec.LookPath(filepath.Join(bin, argv[0]))
		if err != nil {
			if path, err = exec.LookPath(argv[0]); err != nil {
				return "", err
			}
		}
		out, _ := exec.Command(path, argv[1:]...).CombinedOutput() // Some print it as part of an error.
		version = cmp.Or(version, string(versionNumber.Find(out)), "unknown")
	}
	return version, nil
}
