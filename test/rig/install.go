package rig

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A Site is what the gateways of one installation have in common.
type Site struct {
	HTTPPort, HTTPSPort int
	// FirstTCPPort and LastTCPPort bound the range for TCP services.
	FirstTCPPort, LastTCPPort int
	// Dir is the data directory of Up, or the first control plane's --client-dir.
	Dir string
	// CAFile and Config are the files that warrend writes for clients.
	CAFile, Config string
}

// NewSite reserves a site's ports, tcpPorts of them for TCP services.
func (r *Rig) NewSite(tcpPorts int) (Site, error) {
	port, err := r.Ports(2 + tcpPorts)
	if err != nil {
		return Site{}, err
	}
	dir, err := os.MkdirTemp(r.Dir, "site-")
	return Site{
		HTTPPort: port, HTTPSPort: port + 1, FirstTCPPort: port + 2, LastTCPPort: port + 1 + tcpPorts,
		Dir: dir, CAFile: filepath.Join(dir, "ca.pem"), Config: filepath.Join(dir, "config"),
	}, err
}

func (s Site) flags() []string {
	return []string{
		"--http-port", fmt.Sprint(s.HTTPPort), "--https-port", fmt.Sprint(s.HTTPSPort),
		"--tcp-ports", fmt.Sprintf("%d-%d", s.FirstTCPPort, s.LastTCPPort),
	}
}

// Options say how to run a server. The zero value is fine.
type Options struct {
	Host Host
	// Flags are added to the rig's own, and override them.
	Flags []string
	// Site is for Up and NewCluster, which by default make one with 30 TCP ports.
	Site Site
}

func (r *Rig) site(o Options) (Site, error) {
	if o.Site != (Site{}) {
		return o.Site, nil
	}
	return r.NewSite(30)
}

// An Installation is a running `warrend up`, with its administrator's CLI.
type Installation struct {
	*Gateway
	CLI CLI
}

// Up starts `warrend up` and waits until it is ready.
func (r *Rig) Up(o Options) (*Installation, error) {
	site, err := r.site(o)
	if err != nil {
		return nil, err
	}
	server, err := r.NewServer(o.Host, append([]string{"up", "--data-dir", site.Dir, "--bind", o.Host.ip()}, site.flags()...), o.Flags)
	if err != nil {
		return nil, err
	}
	return &Installation{
		Gateway: &Gateway{Server: server, Site: site, IP: o.Host.ip()},
		CLI:     r.CLI(o.Host, site.Config),
	}, server.Start()
}

// A Cluster is an installation of separate control planes and gateways.
type Cluster struct {
	Site
	// CLI works once the first control plane and a gateway on 127.0.0.1 run.
	CLI       CLI
	JoinToken string
	// ControlPlanes are those added so far. A new gateway is told of them all.
	ControlPlanes []*ControlPlane

	rig   *Rig
	flags []string
}

// A ControlPlane is a running `warrend controlplane`.
type ControlPlane struct {
	*Server
	// Addr is where gateways reach it.
	Addr string
}

// NewCluster prepares an installation on an etcd, such as StartEtcd's, and
// starts nothing. The flags of o go to every control plane.
func (r *Rig) NewCluster(etcdURL string, o Options) (*Cluster, error) {
	site, err := r.site(o)
	if err != nil {
		return nil, err
	}
	return &Cluster{
		Site: site, CLI: r.CLI(o.Host, site.Config), JoinToken: rand.Text() + rand.Text(),
		rig: r, flags: append(append(site.flags(), "--etcd-endpoints", etcdURL), o.Flags...),
	}, nil
}

// AddControlPlane starts a control plane and waits until it is ready.
func (c *Cluster) AddControlPlane(o Options) (*ControlPlane, error) {
	port, err := c.rig.Ports(1)
	if err != nil {
		return nil, err
	}
	addr := hostPort(o.Host.ip(), port)
	args := []string{"controlplane", "--name", fmt.Sprint("control-", port), "--listen", addr, "--join-token", c.JoinToken}
	if len(c.ControlPlanes) == 0 {
		args = append(args, "--client-dir", c.Dir)
	}
	server, err := c.rig.NewServer(o.Host, append(args, c.flags...), o.Flags)
	if err != nil {
		return nil, err
	}
	cp := &ControlPlane{Server: server, Addr: addr}
	c.ControlPlanes = append(c.ControlPlanes, cp)
	return cp, server.Start()
}

// AddGateway starts a gateway and waits until it is ready. Each gateway needs
// a Host.IP of its own, because they all listen on the site's ports.
func (c *Cluster) AddGateway(o Options) (*Gateway, error) {
	g, err := c.NewGateway(o)
	if err != nil {
		return nil, err
	}
	return g, g.Start()
}

// NewGateway is AddGateway without the start.
func (c *Cluster) NewGateway(o Options) (*Gateway, error) {
	port, err := c.rig.Ports(1)
	if err != nil {
		return nil, err
	}
	var addrs []string
	for _, cp := range c.ControlPlanes {
		addrs = append(addrs, cp.Addr)
	}
	ip := o.Host.ip()
	server, err := c.rig.NewServer(o.Host, []string{
		"dataplane", "--name", fmt.Sprint("gateway-", port), "--control-plane", strings.Join(addrs, ","),
		"--join-token", c.JoinToken, "--bind", ip, "--mesh-port", fmt.Sprint(port),
	}, o.Flags)
	if err != nil {
		return nil, err
	}
	return &Gateway{Server: server, Site: c.Site, IP: ip, Mesh: hostPort(ip, port)}, nil
}

// Agent says how to run warren-agent.
type Agent struct {
	Host                  Host
	Server, Token, CAFile string
	// Transport is "websocket" if empty, so that nothing changes in mid-test.
	Transport string
	Flags     []string
	Env       []string
}

// Command returns the agent's command line.
func (a Agent) Command() Command {
	args := []string{"--server", a.Server, "--transport", cmp.Or(a.Transport, "websocket")}
	if a.Token != "" {
		args = append(args, "--token", a.Token)
	}
	if a.CAFile != "" {
		args = append(args, "--ca-file", a.CAFile)
	}
	return Command{Host: a.Host, Program: "warren-agent", Args: append(args, a.Flags...), Env: a.Env}
}

// Connect starts an agent and waits until it says that it is connected.
func (r *Rig) Connect(a Agent) (*Process, error) {
	p, err := r.Start(a.Command())
	if err != nil {
		return nil, err
	}
	return p, p.WaitLog("connected", "transport=")
}
