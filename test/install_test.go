package test

import (
	"net"
	"slices"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// An install is a running installation, as one test sees it.
type install struct {
	t   *testing.T
	rig *rig.Rig
	cli rig.CLI
	// Users connect to entry and agents to agentGateway. The two differ in a cluster.
	entry, agentGateway *rig.Gateway
	// cluster is nil for `warrend up`.
	cluster *rig.Cluster
	// envoy is set if one is the entry.
	envoy *rig.Envoy
	// transport is the agents'.
	transport string
}

// up starts `warrend up`.
func up(t *testing.T, flags ...string) *install {
	t.Helper()
	return upWith(t, rigtest.New(t), rig.Options{Flags: flags})
}

func upWith(t *testing.T, r *rig.Rig, o rig.Options) *install {
	t.Helper()
	u, err := r.Up(o)
	must.Do(t, err)
	return &install{t: t, rig: r, cli: u.CLI, entry: u.Gateway, agentGateway: u.Gateway, transport: "websocket"}
}

// cluster starts etcd, a control plane with the given flags, and two gateways.
func cluster(t *testing.T, flags ...string) *install {
	t.Helper()
	r := rigtest.New(t)
	etcd, err := r.StartEtcd(rig.EtcdOptions{})
	must.Do(t, err)
	return clusterOn(t, r, 1, etcd.URL, flags...)
}

func clusterOn(t *testing.T, r *rig.Rig, controlPlanes int, etcdURL string, flags ...string) *install {
	t.Helper()
	c, err := r.NewCluster(etcdURL, rig.Options{Flags: flags})
	must.Do(t, err)
	in := &install{t: t, rig: r, cli: c.CLI, cluster: c, transport: "websocket"}
	for range controlPlanes {
		_, err := c.AddControlPlane(rig.Options{})
		must.Do(t, err)
		// Waiting makes the first one the leader.
		must.Do(t, c.ControlPlanes[0].WaitMetric(1, "warren_controlplane_leader"))
	}
	// Agents dial by address, and the HTTPS certificate has only 127.0.0.1.
	in.agentGateway, in.entry = in.addGateway("127.0.0.1"), in.addGateway("127.0.0.2")
	return in
}

func (in *install) addGateway(ip string, flags ...string) *rig.Gateway {
	in.t.Helper()
	needAddress(in.t, ip)
	g, err := in.cluster.AddGateway(rig.Options{Host: rig.Host{IP: ip}, Flags: flags})
	must.Do(in.t, err)
	return g
}

// with shares the installation with a subtest, which owns what it starts.
func (in *install) with(t *testing.T) *install {
	t.Helper()
	shared := *in
	shared.t, shared.rig = t, rigtest.New(t)
	return &shared
}

// run runs a parallel subtest on the installation.
func (in *install) run(name string, test func(*testing.T, *install)) {
	in.t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t, in.with(t))
	})
}

func (in *install) gateways() []*rig.Gateway {
	return slices.Compact([]*rig.Gateway{in.entry, in.agentGateway})
}

// warren runs a command that must succeed, and returns its output.
func (in *install) warren(args ...string) string {
	in.t.Helper()
	out, err := in.cli.Output(args...)
	must.Do(in.t, err)
	return out
}

// token runs `warren token args...`.
func (in *install) token(args ...string) string {
	in.t.Helper()
	token, err := in.cli.Token(args...)
	must.Do(in.t, err)
	return token
}

func (in *install) metric(g *rig.Gateway, name string) float64 {
	in.t.Helper()
	value, err := g.Metric(name)
	must.Do(in.t, err)
	return value
}

// ports reserves consecutive ports and returns the first.
func (in *install) ports(n int) int {
	in.t.Helper()
	port, err := in.rig.Ports(n)
	must.Do(in.t, err)
	return port
}

func (in *install) relay(target string) *rig.Relay {
	in.t.Helper()
	relay, err := in.rig.Relay(target)
	must.Do(in.t, err)
	return relay
}

func (in *install) start(c rig.Command) *rig.Process {
	in.t.Helper()
	p, err := in.rig.Start(c)
	must.Do(in.t, err)
	return p
}

func writeFile(t *testing.T, r *rig.Rig, name, content string) string {
	t.Helper()
	path, err := r.WriteFile(name, []byte(content))
	must.Do(t, err)
	return path
}

// needAddress is for loopback addresses that not every system has.
func needAddress(t *testing.T, ip string) {
	t.Helper()
	l, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
	if err != nil {
		rigtest.Missing(t, err.Error())
	}
	l.Close()
}
