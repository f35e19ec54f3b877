package test

import (
	"slices"
	"testing"
)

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

// A trafficCase is a fault that users of tunnels meet in the field.
type trafficCase struct {
	name string
	run  func(*testing.T, *install)
	// ownInstall is for a case that kills a gateway or reads its gauges. The others share an installation.
	ownInstall bool
}

// clientCases are about what a client and an app see of each other, so they also run through Envoy.
var clientCases = []trafficCase{
	{name: "HalfClose", run: halfClose},
	{name: "ServerSpeaksFirst", run: serverSpeaksFirst},
	{name: "AbortedDownloadFreesEverything", run: abortedDownload, ownInstall: true},
	{name: "CutTunnelIsResumed", run: tunnelCut},
	{name: "KilledAgentIsNoCleanEnd", run: agentKilled},
	{name: "KilledGatewayIsNoCleanEnd", run: gatewayKilled, ownInstall: true},
	{name: "AppSeesTheExactHost", run: exactHost},
	{name: "ForwardedHeadersCannotBeForged", run: forwardedHeaders},
	{name: "RewriteHost", run: rewriteHost},
	{name: "ResponsesStream", run: streaming},
	{name: "GRPCBothWays", run: grpcBothWays},
	{name: "AppSeesTheExactTarget", run: exactTarget},
	{name: "RedirectIsNotFollowed", run: redirect},
	{name: "AppGetsOnlyItsOwnCredentials", run: appCredentials},
}

// agentCases are about the agent's end, and the names that lead to it.
var agentCases = []trafficCase{
	{name: "NewTunnelReplacesAHalfOpenOne", run: halfOpenTunnel, ownInstall: true},
	{name: "TwoAgentsDoNotEvictEachOther", run: twoAgents},
	{name: "IdleConnectionOutlivesABalancer", run: idleConnection},
	{name: "AppOnIPv6Only", run: ipv6Only},
	{name: "LongestNames", run: longestNames},
}

// runCases runs cases in parallel, on installations that start makes.
func runCases(t *testing.T, start func(*testing.T) *install, cases []trafficCase) {
	shared := start(t)
	for _, c := range cases {
		if !c.ownInstall {
			shared.run(c.name, c.run)
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.run(t, start(t))
		})
	}
}

func TestTraffic(t *testing.T) {
	t.Parallel()
	for _, p := range paths {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			runCases(t, p.start, slices.Concat(clientCases, agentCases))
		})
	}
}
