//go:build e2e && linux

package faults

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const (
	replicas = 3
	// The ports are the defaults, as in deploy/haproxy.cfg.
	httpPort, httpsPort, adminPort = 8080, 8443, 9901
)

// A cluster is a whole installation with its users, each part on its own host.
type cluster struct {
	*site
	cluster  *rig.Cluster
	etcd     []*member
	controls []*control
	gateways []*gateway
	balancer *netlab.Host

	// entries are the balancer, and then each gateway.
	entries []entry
	// Each gateway holds two of the workloads, one on each transport.
	workloads []*workload
}

type control struct {
	*rig.ControlPlane
	host *netlab.Host
}

type gateway struct {
	*rig.Gateway
	host *netlab.Host
}

func (g *gateway) entry() entry { return entry{ip: g.IP} }

func newCluster(t *testing.T) *cluster {
	c := newEmptyCluster(t)
	for _, transport := range []string{"websocket", "quic"} {
		for i := range replicas {
			w := c.addWorkload(t, fmt.Sprint(transport, i), must.Get(c.lab.AddHost())(t), transport)
			c.workloads = append(c.workloads, w)
		}
	}
	c.awaitSteadyState(t)
	return c
}

// newEmptyCluster returns a cluster without workloads.
func newEmptyCluster(t *testing.T) *cluster {
	lab, r := newLab(t)
	haproxy := rigtest.Need(t, "haproxy")
	c := &cluster{site: newSite(t, lab, r), balancer: must.Get(lab.AddHost())(t)}
	c.server = fmt.Sprintf("https://%s:%d", c.balancer.IP, httpsPort)
	c.entries = []entry{{ip: c.balancer.IP, haproxy: true}}
	c.cluster = must.Get(r.NewCluster(c.startEtcd(t), rig.Options{Site: c.Site, Flags: []string{"--public-url", c.server, "--default-tcp-access", "public"}}))(t)

	for range replicas {
		host := must.Get(lab.AddHost())(t)
		cp := must.Get(c.cluster.AddControlPlane(rig.Options{Host: host.Host}))(t)
		c.controls = append(c.controls, &control{cp, host})
	}
	env := []string{"BIND=" + c.balancer.IP}
	for i := range replicas {
		host := must.Get(lab.AddHost())(t)
		g := &gateway{must.Get(c.cluster.NewGateway(rig.Options{Host: host.Host, Flags: []string{
			"--name", host.IP, "--admin-port", fmt.Sprint(adminPort), "--proxy-protocol", "--trusted-proxies", c.balancer.IP,
			"--drain-timeout", rig.Timeout.String(), // On a busy machine, finishing the open streams can take most of the default.
		}}))(t), host}
		g.Admin = g.Addr(adminPort)
		must.Do(t, g.Start())
		c.gateways, c.entries = append(c.gateways, g), append(c.entries, g.entry())
		env = append(env, fmt.Sprintf("GATEWAY%d=%s", i+1, host.IP))
	}

	config := filepath.Join(must.Get(rigtest.Root())(t), "deploy", "haproxy.cfg")
	must.Get(r.Start(rig.Command{Host: c.balancer.Host, Program: haproxy, Args: []string{"-db", "-f", config}, Env: env}))(t)
	must.Do(t, c.balancer.Balance("udp", httpsPort, c.gatewayHosts()...))
	c.open(t)
	return c
}

// awaitSteadyState waits until the cluster is back in its initial state.
func (c *cluster) awaitSteadyState(t *testing.T) {
	t.Helper()
	c.etcdLeader(t)
	for _, cp := range c.controls {
		eventually(t, cp.Name, func() error { _, err := cp.AdminGet("/readyz"); return err })
	}
	c.leader(t, c.controls...)
	for i, w := range c.workloads {
		// The balancer chooses, so the agent tries until that is the right gateway.
		want := c.gateways[i%replicas]
		eventually(t, w.name+" to be on "+want.Name, func() error {
			if w.agent != nil && w.holder() == want.IP {
				return w.agent.Alive()
			}
			c.restartAgent(t, w)
			return fmt.Errorf("it is on %s", w.holder())
		})
	}
	c.awaitService(t, c.entries, c.workloads...)
}

// leader waits until exactly one of the given control planes leads, and returns it.
func (c *cluster) leader(t *testing.T, among ...*control) *control {
	t.Helper()
	var leaders []*control
	eventually(t, "one leader", func() error {
		leaders = nil
		for _, cp := range among {
			if leads, err := cp.Metric("warren_controlplane_leader"); err != nil {
				return err
			} else if leads == 1 {
				leaders = append(leaders, cp)
			}
		}
		if len(leaders) != 1 {
			return fmt.Errorf("there are %d", len(leaders))
		}
		return nil
	})
	return leaders[0]
}

// controlOf returns the control plane that a gateway last connected to.
func (c *cluster) controlOf(g *gateway) *control {
	lines := g.Lines("connected to the control plane")
	return c.controls[slices.IndexFunc(c.controls, func(cp *control) bool { return strings.Contains(lines[len(lines)-1], cp.Addr) })]
}

// controlInUse returns the leader, or else a follower, once a gateway depends on it.
func (c *cluster) controlInUse(t *testing.T, leading bool) (found *control) {
	t.Helper()
	eventually(t, "a control plane that serves a gateway", func() error {
		leader := c.leader(t, c.controls...)
		for _, g := range c.gateways {
			found = c.controlOf(g)
			if (found == leader) == leading {
				return nil
			}
		}
		// A restart moves the control plane's gateways to another one, and also the leadership if
		// it was the leader.
		c.restart(t, found.Server)
		return fmt.Errorf("none of the gateways' control planes has leading=%v", leading)
	})
	return found
}

func (c *cluster) restart(t *testing.T, s *rig.Server) {
	t.Helper()
	terminate(t, s.Process)
	awaitExit(t, s.Process)
	must.Do(t, s.Start())
}

func (c *cluster) gatewayHosts() []*netlab.Host {
	return mapSlice(c.gateways, func(g *gateway) *netlab.Host { return g.host })
}

func (c *cluster) controlHosts() []*netlab.Host {
	return mapSlice(c.controls, func(cp *control) *netlab.Host { return cp.host })
}

func (c *cluster) etcdHosts() []*netlab.Host {
	return mapSlice(c.etcd, func(m *member) *netlab.Host { return m.host })
}

func mapSlice[T, U any](all []T, f func(T) U) (results []U) {
	for _, one := range all {
		results = append(results, f(one))
	}
	return results
}

func without[T comparable](all []T, one T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(other T) bool { return other == one })
}
