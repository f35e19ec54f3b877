package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/test/rig"
)

const namespace = "default"

// An installation is Warren as separate programs. Those of `warrend up` share a
// heap with etcd, which would blur what a gateway costs.
type installation struct {
	*rig.Cluster
	etcdURL string
	// gateways are on 127.0.0.1, 127.0.0.2 and so on. The certificate names only
	// the first, so the API's clients and agents go there.
	gateways []*rig.Gateway
}

func install(r *rig.Rig, controlPlanes, gateways int) (*installation, error) {
	return installWith(r, controlPlanes, gateways, rig.Options{})
}

func installWith(r *rig.Rig, controlPlanes, gateways int, o rig.Options) (*installation, error) {
	etcd, err := r.StartEtcd(rig.EtcdOptions{})
	if err != nil {
		return nil, err
	}
	cluster, err := r.NewCluster(etcd.URL, o)
	if err != nil {
		return nil, err
	}
	for range controlPlanes {
		if _, err := cluster.AddControlPlane(rig.Options{}); err != nil {
			return nil, err
		}
	}
	in := &installation{Cluster: cluster, etcdURL: etcd.URL}
	for i := range gateways {
		g, err := cluster.AddGateway(rig.Options{Host: rig.Host{IP: fmt.Sprint("127.0.0.", i+1)}})
		if err != nil {
			return nil, err
		}
		in.gateways = append(in.gateways, g)
	}
	return in, nil
}

// admin returns an administrator's client of the API.
func (in *installation) admin() (*api.Client, error) {
	config, err := clientconfig.Load(in.Config)
	if err != nil {
		return nil, err
	}
	return api.NewClient(config)
}

// workload returns an RDEAgent with a public HTTP service.
func workload(name string, httpPort int) *crds.RDEAgent {
	return &crds.RDEAgent{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace},
		Spec: crds.RDEAgentSpec{Owner: "bench", Services: []crds.Service{
			{Name: "web", Port: int32(httpPort), Protocol: crds.ProtocolHTTP, Access: crds.AccessPublic},
		}},
	}
}

func tcpService(name string, to backend, externalPort int) crds.Service {
	return crds.Service{Name: name, Port: int32(to.tcpPort), Protocol: crds.ProtocolTCP, Access: crds.AccessPublic, ExternalPort: int32(externalPort)}
}

func hostOf(w *crds.RDEAgent) string { return w.Host("web", "localhost") }

// declare creates an RDEAgent, and returns a token for its agent.
func declare(admin *api.Client, w *crds.RDEAgent) (string, error) {
	if _, _, err := admin.Put(context.Background(), w, false); err != nil {
		return "", err
	}
	return admin.CreateAgentToken(context.Background(), w.Namespace, w.Name)
}

// expose declares both of a backend's services. It returns their entrance at
// a gateway, and the agent's token.
func (in *installation) expose(to backend, g *rig.Gateway) (entrance, string, error) {
	admin, err := in.admin()
	if err != nil {
		return entrance{}, "", err
	}
	defer admin.Close()
	w := workload("work", to.httpPort)
	w.Spec.TTL = new(intstr.FromString("1h"))
	w.Spec.Services = append(w.Spec.Services, tcpService("tcp", to, in.FirstTCPPort),
		crds.Service{Name: "private", Port: int32(to.httpPort), Protocol: crds.ProtocolHTTP, Access: crds.AccessOwner})
	token, errDeclare := declare(admin, w)
	user, errUser := admin.CreateUserToken(context.Background(), w.Spec.Owner, false, time.Hour)
	return entrance{
		tcp: g.Addr(in.FirstTCPPort), http: g.Addr(in.HTTPPort), host: hostOf(w),
		privateHost: w.Host("private", "localhost"), token: user,
	}, token, errors.Join(errDeclare, errUser)
}

func startWarren(transport string, hop bool) func(*rig.Rig, backend) (*tunnel, error) {
	gateways := 1
	if hop {
		gateways = 2
	}
	return func(r *rig.Rig, to backend) (*tunnel, error) {
		in, err := install(r, 1, gateways)
		if err != nil {
			return nil, err
		}
		front, token, err := in.expose(to, in.gateways[gateways-1])
		if err != nil {
			return nil, err
		}
		t := &tunnel{entrance: front}
		for _, g := range in.gateways {
			t.gateways = append(t.gateways, g.Process)
		}
		agent := in.gateways[0].Agent(token)
		agent.Transport = transport
		process, err := r.Connect(agent)
		t.agents = append(t.agents, process)
		return t, err
	}
}
