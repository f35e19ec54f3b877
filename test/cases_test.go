package test

import "testing"

// A path is one way for traffic to get from a user to an agent.
type path struct {
	name  string
	start func(*testing.T) *install
}

var (
	websocketPath = path{"websocket", func(t *testing.T) *install { return up(t) }}
	quicPath      = path{"quic", func(t *testing.T) *install {
		in := up(t)
		in.transport = "quic"
		return in
	}}
	// The user is on one gateway and the agent on another.
	meshPath = path{"mesh", func(t *testing.T) *install { return cluster(t) }}

	paths = []path{websocketPath, quicPath, meshPath}
)

// onPaths runs a test on an installation of its own for each path.
func onPaths(t *testing.T, test func(*testing.T, *install), paths ...path) {
	t.Parallel()
	for _, p := range paths {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			test(t, p.start(t))
		})
	}
}

// A need is what a case must have to itself.
type need int

const (
	// ownWorkload cases share an installation.
	ownWorkload need = iota
	// ownInstall cases kill a gateway or read its gauges.
	ownInstall
	// ownMachine cases would starve others of CPU, socket memory or descriptors.
	ownMachine
)

// Cases 8, 9, 26 and 27 depend on no path, and are tests of their own.
var cases = []struct {
	name string
	need need
	run  func(*testing.T, *install)
}{
	{"Case01_HalfClose", ownWorkload, halfClose},
	{"Case01_ServerSpeaksFirst", ownWorkload, serverSpeaksFirst},
	{"Case02_AbortedDownload", ownInstall, abortedDownload},
	{"Case03_TunnelCut", ownWorkload, tunnelCut},
	{"Case03_AgentKilled", ownWorkload, agentKilled},
	{"Case03_GatewayKilled", ownInstall, gatewayKilled},
	{"Case04_ThrottledUpload", ownMachine, throttledUpload},
	{"Case05_StalledReaders", ownMachine, stalledReaders},
	{"Case06_HalfOpenTunnel", ownInstall, halfOpenTunnel},
	{"Case06_TwoAgents", ownWorkload, twoAgents},
	{"Case07_IdleConnection", ownWorkload, idleConnection},
	{"Case10_AbortedStreams", ownMachine, abortedStreams},
	{"Case11_Host", ownWorkload, exactHost},
	{"Case11_ForwardedHeaders", ownWorkload, forwardedHeaders},
	{"Case11_RewriteHost", ownWorkload, rewriteHost},
	{"Case12_Streaming", ownWorkload, streaming},
	{"Case13_GRPC", ownWorkload, grpcBothWays},
	{"Case14_Target", ownWorkload, exactTarget},
	{"Case14_Redirect", ownWorkload, redirect},
	{"Case15_Credentials", ownWorkload, appCredentials},
	{"Case16_IPv6Only", ownWorkload, ipv6Only},
	{"Case17_LongestNames", ownWorkload, longestNames},
	{"8000Connections", ownMachine, manyConnections},
}

func TestCases(t *testing.T) {
	t.Parallel()
	for _, p := range paths {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			shared := p.start(t)
			for _, c := range cases {
				switch c.need {
				case ownWorkload:
					shared.run(c.name, c.run)
				case ownInstall:
					t.Run(c.name, func(t *testing.T) {
						t.Parallel()
						c.run(t, p.start(t))
					})
				}
			}
		})
	}
}

// TestLoadCases is not parallel, so nothing else in the package runs beside it.
func TestLoadCases(t *testing.T) {
	if testing.Short() {
		t.Skip("these move gigabytes")
	}
	for _, p := range paths {
		t.Run(p.name, func(t *testing.T) {
			for _, c := range cases {
				if c.need == ownMachine {
					t.Run(c.name, func(t *testing.T) { c.run(t, p.start(t)) })
				}
			}
		})
	}
}
