package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/exchange"
)

// replicas is the number of control planes, and of gateways. Only one of each is
// ever restarted, since a leak can show only in a process that lives long.
const replicas = 3

// A site is the installation. Each gateway and each agent has a home, to which it
// returns after a fault. Otherwise a process would grow and shrink with its share of them.
type site struct {
	rig     *rig.Rig
	cluster *rig.Cluster
	etcd    *rig.EtcdMember
	// The first control plane, which leads at first, is the one that is restarted.
	controlPlanes []*rig.ControlPlane
	// The last gateway is the one that is restarted. The API's client uses the first.
	gateways  []*gateway
	admin     *restapi.Client
	workloads []*workload
	ledger    exchange.Ledger
}

// A gateway has the clients that go to it.
type gateway struct {
	*rig.Gateway
	// uplink stands for the network and the load balancer before the control planes.
	uplink *rig.Relay
	home   *rig.ControlPlane

	kept, http2, fresh *http.Transport
	// user is the API as the long-lived workloads' owner.
	user      *restapi.Client
	userToken string
}

func (s *site) stableGateways() []*gateway { return s.gateways[:replicas-1] }
func (s *site) restartedGateway() *gateway { return s.gateways[replicas-1] }

func (s *soak) setUp(ctx context.Context, t must.TB) {
	s.startControlPlanes(t)
	for i := range replicas {
		s.addGateway(ctx, t, fmt.Sprint("127.0.0.", i+1), s.controlPlanes[(i+1)%replicas])
	}
	for _, r := range []role{stable, roaming, restarted, sleeping} {
		for i, transport := range transports {
			home := s.gateways[i]
			if r == restarted {
				home = s.restartedGateway()
			}
			s.addWorkload(ctx, t, r, transport, home)
		}
	}
}

func (s *site) startControlPlanes(t must.TB) {
	profiles := rig.Options{Flags: []string{"--pprof"}}
	s.etcd = must.Get(s.rig.StartEtcdMember(profiles, identity.NewEtcdCertificate))(t)
	s.cluster = must.Get(s.rig.NewCluster(s.etcd.URL, rig.Options{Flags: s.etcd.ClientFlags()}))(t)
	must.Do(t, must.Get(s.cluster.AddControlPlane(profiles))(t).WaitLog("Became leader"))
	for range replicas - 1 {
		must.Get(s.cluster.AddControlPlane(profiles))(t)
	}
	s.controlPlanes = s.cluster.ControlPlanes
	s.admin = must.Get(restapi.NewClient(must.Get(clientconfig.Load(s.cluster.Config))(t)))(t)
	s.rig.Cleanup(s.admin.Close)
}

func (s *site) addGateway(ctx context.Context, t must.TB, ip string, home *rig.ControlPlane) {
	g := &gateway{home: home, uplink: must.Get(s.rig.Relay(home.Addr))(t)}
	s.cluster.ControlPlanes = []*rig.ControlPlane{{Addr: g.uplink.Addr}}
	g.Gateway = must.Get(s.cluster.AddGateway(rig.Options{
		Host: rig.Host{IP: ip}, Flags: []string{"--pprof", "--drain-delay=1s", "--drain-timeout=1s"},
	}))(t)
	g.kept, g.http2, g.fresh = must.Get(g.Transport())(t), must.Get(g.Transport())(t), must.Get(g.Transport())(t)
	g.http2.ForceAttemptHTTP2, g.fresh.DisableKeepAlives = true, true
	g.userToken = must.Get(s.admin.CreateUserToken(ctx, longLivedOwner, false, 30*24*time.Hour))(t)
	g.user = must.Get(restapi.NewClient(clientconfig.Config{Server: "http://" + g.Addr(g.HTTPPort), Token: g.userToken}))(t)
	s.rig.Cleanup(g.user.Close)
	s.gateways = append(s.gateways, g)
}

// withRole returns the long-lived workloads that have one of the roles.
func (s *site) withRole(roles ...role) []*workload {
	return slices.DeleteFunc(slices.Clone(s.workloads), func(w *workload) bool { return !slices.Contains(roles, w.role) })
}
