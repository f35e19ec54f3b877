package tunnel

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"regexp"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/test/rig"
)

// These are the peers that targets refer to.
const (
	frpTCP     = "frp-tcp"
	frpQUIC    = "frp-quic"
	frpNoMux   = "frp-nomux"
	ratholeTCP = "rathole"
	chiselWS   = "chisel"
	sshReverse = "ssh-R"
	twoEnvoys  = "envoy"
)

// tunnelPeers dial out from the workload, as Warren does. The proxies are for reference.
var tunnelPeers = []string{frpTCP, frpQUIC, frpNoMux, ratholeTCP, chiselWS, sshReverse}

// A system is a product, set up to carry users' traffic to a backend.
type system struct {
	name, about string
	// versions are commands that print a version. The system takes part only if all are installed.
	versions [][]string
	start    starter
}

type starter = func(t *harness.Trial, name string, backend harness.Backend) *harness.Tunnel

var (
	frpVersions    = [][]string{{"frpc", "--version"}, {"frps", "--version"}}
	warrenVersions = [][]string{{"warrend", "--version"}, {"warren-agent", "--version"}}
	startWarren    = (*harness.Trial).StartWarren
)

var systems = []system{
	{harness.NoTunnel, "straight to the backend", nil, withUDP(startDirect)},
	{harness.WarrenWSS, "one gateway, configured by a control plane, with metrics; the agent on wss://, tracking activity for a `ttl`", warrenVersions, startWarren},
	{harness.WarrenQUIC, "the same with the agent on QUIC", warrenVersions, startWarren},
	{harness.WarrenMesh, "users on one gateway and the agent, on wss://, on another; memory is that of both", warrenVersions, startWarren},
	{frpTCP, "multiplexed over TCP with TLS; a pool of 100 work connections; HTTP by virtual host", frpVersions, withUDP(peer(frp("tcp", true)))},
	{frpQUIC, "the same over QUIC", frpVersions, withUDP(peer(frp("quic", true)))},
	{frpNoMux, "over TCP without multiplexing: a connection with TLS for each stream", frpVersions, withUDP(peer(frp("tcp", false)))},
	{ratholeTCP, "a connection for each stream, with Noise and AES-GCM; HTTP as plain bytes", [][]string{{"rathole", "--version"}}, peer(rathole)},
	{chiselWS, "SSH with AES-GCM on a WebSocket; HTTP as plain bytes", [][]string{{"chisel", "--version"}}, peer(chisel)},
	{sshReverse, "OpenSSH with AES-GCM; HTTP as plain bytes", [][]string{{"ssh", "-V"}, {"sshd", "-V"}}, peer(openSSH)},
	{"haproxy", "two, with TLS between: a connection for each stream, and HTTP/2 for HTTP", [][]string{{"haproxy", "-v"}}, peer(haproxies)},
	{twoEnvoys, "two, with HTTP/2 on TLS between; two workers each, and no statistics", [][]string{{rig.EnvoyProgram(), "--version"}}, peer(envoys)},
}

func startDirect(_ *harness.Trial, _ string, backend harness.Backend) *harness.Tunnel {
	return &harness.Tunnel{Endpoint: load.Endpoint{TCP: rig.Loopback(backend.Port), HTTP: rig.Loopback(backend.Port + 1), Host: "localhost"}}
}

// open starts the system and waits until it serves. It gets a backend and ports
// of its own, so no sockets that others left in TIME_WAIT are in its way.
func (s system) open(t *harness.Trial) *harness.Tunnel {
	tunnel := s.start(t, s.name, t.StartBackend(rig.Host{}))
	if err := rig.Poll(rig.Timeout, tunnel.Ready); err != nil {
		t.Fatalf("starting %s: %v", s.name, err)
	}
	return tunnel
}

var versionNumber = regexp.MustCompile(`\d+\.\d+[.p]\d+|devel`)

// version runs the system's programs, from bin or else from PATH, and returns what the first says.
func (s system) version(bin string) (version string, _ error) {
	for _, argv := range s.versions {
		path, err := exec.LookPath(filepath.Join(bin, argv[0]))
		if err != nil {
			path, err = exec.LookPath(argv[0])
		}
		if err != nil {
			return "", err
		}
		out, _ := exec.Command(path, argv[1:]...).CombinedOutput() // Some print it as part of an error.
		version = cmp.Or(version, string(versionNumber.Find(out)), "unknown")
	}
	return version, nil
}
