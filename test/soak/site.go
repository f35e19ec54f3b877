package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/clientconfig"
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
	// The first control plane, which leads at first, is the mortal one.
	controlPlanes []*rig.ControlPlane
	// The last gateway is the mortal one. The API's client uses the first.
	gateways  []*gateway
	admin     *api.Client
	workloads []*workload
	ledger    exchange.Ledger
	closers   []func()
}

// A gateway has the clients that go to it.
type gateway struct {
	*rig.Gateway
	// uplink stands for the network and the load balancer before the control planes.
	uplink *rig.Relay
	home   *rig.ControlPlane

	kept, http2, fresh *http.Transport
	// user is the API as the long-lived workloads' owner.
	user      *api.Client
	userToken string
}

func (s *site) steadyGateways() []*gateway { return s.gateways[:replicas-1] }
func (s *site) mortalGateway() *gateway    { return s.gateways[replicas-1] }

func (s *soak) setUp(ctx context.Context) error {
	if err := s.startControlPlanes(); err != nil {
		return err
	}
	for i := range replicas {
		if err := s.addGateway(ctx, fmt.Sprint("127.0.0.", i+1), s.controlPlanes[(i+1)%replicas]); err != nil {
			return err
		}
	}
	for _, r := range []role{anchored, roaming, mortal, sleepy} {
		for i, transport := range transports {
			home := s.gateways[i]
			if r == mortal {
				home = s.mortalGateway()
			}
			if err := s.addWorkload(ctx, r, transport, home); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *site) startControlPlanes() (err error) {
	profiles := rig.Options{Flags: []string{"--pprof"}}
	if s.etcd, err = s.rig.StartEtcdMember(profiles, identity.NewEtcdCertificate); err != nil {
		return err
	}
	if s.cluster, err = s.rig.NewCluster(s.etcd.URL, rig.Options{Flags: s.etcd.ClientFlags()}); err != nil {
		return err
	}
	for i := range replicas {
		cp, err := s.cluster.AddControlPlane(profiles)
		if err == nil && i == 0 {
			err = cp.WaitLog("Became leader")
		}
		if err != nil {
			return err
		}
		s.controlPlanes = append(s.controlPlanes, cp)
	}
	config, err := clientconfig.Load(s.cluster.Config)
	if err == nil {
		s.admin, err = s.newClient(config)
	}
	return err
}

func (s *site) addGateway(ctx context.Context, ip string, home *rig.ControlPlane) (err error) {
	g := &gateway{home: home}
	if g.uplink, err = s.rig.Relay(home.Addr); err != nil {
		return err
	}
	s.cluster.ControlPlanes = []*rig.ControlPlane{{Addr: g.uplink.Addr}}
	g.Gateway, err = s.cluster.AddGateway(rig.Options{
		Host: rig.Host{IP: ip}, Flags: []string{"--pprof", "--drain-delay=1s", "--drain-timeout=1s"},
	})
	if err != nil {
		return err
	}
	s.gateways = append(s.gateways, g)
	var errs [4]error
	g.kept, errs[0] = g.Transport()
	g.http2, errs[1] = g.Transport()
	g.fresh, errs[2] = g.Transport()
	g.userToken, errs[3] = s.admin.CreateUserToken(ctx, resident, false, 30*24*time.Hour)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	g.http2.ForceAttemptHTTP2, g.fresh.DisableKeepAlives = true, true
	g.user, err = s.newClient(clientconfig.Config{Server: "http://" + g.Addr(g.HTTPPort), Token: g.userToken})
	return err
}

func (s *site) newClient(config clientconfig.Config) (*api.Client, error) {
	client, err := api.NewClient(config)
	if err == nil {
		s.closers = append(s.closers, client.Close)
	}
	return client, err
}

// with returns the long-lived workloads that have one of the roles.
func (s *site) with(roles ...role) []*workload {
	return slices.DeleteFunc(slices.Clone(s.workloads), func(w *workload) bool { return !slices.Contains(roles, w.role) })
}

// close ends what the rig does not own. It comes after the rig's, as backends wait
// for their connections.
func (s *site) close() {
	for _, closer := range s.closers {
		closer()
	}
}
