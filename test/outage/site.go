//go:build linux

package outage

import (
	"fmt"
	"os"
	"slices"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

const httpPort, httpsPort = 8080, 8443

// A Node is a gateway or an Envoy, on a host of its own.
type Node struct {
	*netlab.Host
	Process *rig.Process
	start   func() (*rig.Process, error)
}

// Start runs the node, and waits until it is ready.
func (n *Node) Start() (err error) {
	n.Process, err = n.start()
	return err
}

// A Site is an installation, with a laptop for its user and a machine for its agents.
//
// Both know one address of the server, from which their own kernels pass each connection on, as
// kube-proxy would. That decides who uses which node, and checks nobody's health.
type Site struct {
	rig.Site
	Lab *netlab.Lab
	Rig *rig.Rig

	Laptop    *Laptop
	Machine   *netlab.Host
	Workloads []*Workload

	// The laptop uses Entry, and the agents use Holder. Each may fall back on Spare.
	// With `warrend up` they are all the same.
	Entry, Holder, Spare *Node
	// Gateways are the nodes that are not Envoys.
	Gateways []*Node

	t       must.TB
	address string
	admin   rig.CLI
	// agentEnv is added to each agent's environment.
	agentEnv []string
	// quicHolder, if set, takes Holder's place for QUIC, which Envoy does not carry.
	quicHolder *Node
}

// newSite takes the machine's link, which may be zero for a fast one.
func newSite(t must.TB, r *rig.Rig, link netlab.Link) *Site {
	lab := must.Get(netlab.New())(t)
	lab.OwnSessions = true
	r.Cleanup(func() { _ = lab.Close() }) // The lab goes with this process anyway.
	s := &Site{Site: must.Get(r.NewSite(0))(t), Lab: lab, Rig: r, t: t, address: lab.NewAddress()}
	s.HTTPPort, s.HTTPSPort, s.FirstTCPPort, s.LastTCPPort = httpPort, httpsPort, 2000, 2099
	if link == (netlab.Link{}) {
		s.Machine = s.addHost()
	} else {
		s.Machine = must.Get(lab.AddDistantHost(link))(t)
		// Linux gives a redirected run of datagrams wrong checksums on a device without offload, as this one is.
		s.agentEnv = []string{"QUIC_GO_DISABLE_GSO=true"}
	}
	return s
}

func (s *Site) addHost() *netlab.Host { return must.Get(s.Lab.AddHost())(s.t) }

func (s *Site) url() string { return fmt.Sprintf("https://%s:%d", s.address, httpsPort) }

func (s *Site) addGateway(host *netlab.Host, server *rig.Server) *Node {
	n := &Node{Host: host, Process: server.Process, start: func() (*rig.Process, error) {
		err := server.Start()
		return server.Process, err
	}}
	s.Gateways = append(s.Gateways, n)
	return n
}

// NewUp returns a site with `warrend up`.
func NewUp(t must.TB, r *rig.Rig) *Site {
	s := newSite(t, r, netlab.Link{})
	host := s.addHost()
	n := s.addGateway(host, must.Get(r.Up(rig.Options{Host: host.Host, Site: s.Site, Flags: []string{"--public-url", s.url()}}))(t).Server)
	s.Entry, s.Holder, s.Spare = n, n, n
	s.open()
	return s
}

// NewMesh returns a site with three gateways, and the machine behind a link unless that is zero.
func NewMesh(t must.TB, r *rig.Rig, link netlab.Link) *Site {
	s := newSite(t, r, link)
	s.startCluster(3)
	s.Entry, s.Holder, s.Spare = s.Gateways[0], s.Gateways[1], s.Gateways[2]
	s.open()
	return s
}

// NewEnvoy returns a site with three Envoys in front of two gateways.
func NewEnvoy(t must.TB, r *rig.Rig) *Site {
	s := newSite(t, r, netlab.Link{})
	s.startCluster(2)
	s.Entry, s.Holder, s.quicHolder = s.Gateways[0], s.Gateways[0], s.Gateways[0]
	s.open()
	s.Entry, s.Holder, s.Spare = s.addEnvoy(), s.addEnvoy(), s.addEnvoy()
	s.settle()
	return s
}

func (s *Site) startCluster(gateways int) {
	etcd := must.Get(s.Rig.StartEtcd(rig.EtcdOptions{IP: s.Lab.IP()}))(s.t)
	cluster := must.Get(s.Rig.NewCluster(etcd.URL, rig.Options{Site: s.Site, Flags: []string{"--public-url", s.url()}}))(s.t)
	must.Get(cluster.AddControlPlane(rig.Options{Host: s.addHost().Host}))(s.t)
	for range gateways {
		host := s.addHost()
		s.addGateway(host, must.Get(cluster.AddGateway(rig.Options{Host: host.Host, Flags: []string{"--name", host.IP, "--drain-delay", "500ms"}}))(s.t).Server)
	}
}

func (s *Site) addEnvoy() *Node {
	host := s.addHost()
	envoy := must.Get(s.Rig.NewEnvoy(s.admin, host.IP))(s.t)
	envoy.Host = host.Host
	n := &Node{Host: host, start: func() (*rig.Process, error) {
		if err := envoy.Start(); err != nil {
			return nil, err
		}
		// Its admin port is on its own loopback.
		probe := rig.Command{Host: host.Host, Program: "curl", Args: []string{"-fsS", "http://" + envoy.Admin + "/ready"}}
		return envoy.Process, rig.Poll(rig.Timeout, func() error { _, err := s.Rig.Output(probe); return err })
	}}
	must.Do(s.t, n.Start())
	return n
}

// open waits until the servers can be used, and adds the laptop.
func (s *Site) open() {
	host := s.addHost()
	s.redirect("tcp", host, s.Gateways...)
	s.admin = s.Rig.CLI(host.Host, s.Config)
	must.Do(s.t, rig.Poll(rig.Timeout, func() error { _, err := s.admin.Output("get"); return err }))
	s.Laptop = s.AddLaptop()
	s.settle()
}

func (s *Site) redirect(protocol string, from *netlab.Host, to ...*Node) {
	must.Do(s.t, from.Redirect(protocol, s.address, hosts(to...)...))
}

// routeUser has the laptop's new connections go to each of the nodes in turn.
func (s *Site) routeUser(to ...*Node) { s.redirect("tcp", s.Laptop.Host, to...) }

// routeAgents does that for the agents.
func (s *Site) routeAgents(to ...*Node) {
	s.redirect("tcp", s.Machine, to...)
	if s.quicHolder != nil {
		to = []*Node{s.quicHolder}
	}
	s.redirect("udp", s.Machine, to...)
}

// settle leaves everybody one node to connect to.
func (s *Site) settle() {
	s.routeUser(s.Entry)
	s.routeAgents(s.Holder)
}

// otherGateway returns a gateway that is not n, if there is one.
func (s *Site) otherGateway(n *Node) *Node {
	return s.Gateways[(slices.Index(s.Gateways, n)+1)%len(s.Gateways)]
}

func hosts(nodes ...*Node) (all []*netlab.Host) {
	for _, n := range nodes {
		all = append(all, n.Host)
	}
	return all
}

func (s *Site) readFile(path string) string { return string(must.Get(os.ReadFile(path))(s.t)) }
