package harness

import (
	"cmp"
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

const (
	// Namespace has all of the benchmark's objects.
	Namespace = "default"
	// Workers is how many callers create objects at once.
	Workers = 32
)

// An Installation is Warren as separate programs. Those of `warrend up` share a
// heap with etcd, which would blur what a gateway costs.
type Installation struct {
	*rig.Cluster
	EtcdURL  string
	Gateways []*rig.Gateway
	// API is an administrator's client. It is nil without a gateway.
	API *restapi.Client

	t *Trial
}

// Install starts an installation whose gateways are on 127.0.0.1, 127.0.0.2 and so on.
// The certificate names only the first, so the API's clients and agents go there.
func (t *Trial) Install(controlPlanes, gateways int) *Installation {
	var hosts []rig.Host
	for i := range gateways {
		hosts = append(hosts, rig.Host{IP: fmt.Sprint("127.0.0.", i+1)})
	}
	return t.InstallOn("", rig.Options{}, make([]rig.Host, controlPlanes), hosts...)
}

// InstallOn starts an etcd, and control planes and gateways on the given hosts.
func (t *Trial) InstallOn(etcdIP string, o rig.Options, controlPlanes []rig.Host, gateways ...rig.Host) *Installation {
	etcd := must.Get(t.StartEtcd(rig.EtcdOptions{IP: etcdIP}))(t)
	in := &Installation{Cluster: must.Get(t.NewCluster(etcd.URL, o))(t), EtcdURL: etcd.URL, t: t}
	for _, host := range controlPlanes {
		must.Get(in.AddControlPlane(rig.Options{Host: host}))(t)
	}
	for _, host := range gateways {
		in.Gateways = append(in.Gateways, must.Get(in.AddGateway(rig.Options{Host: host}))(t))
	}
	if len(gateways) > 0 {
		in.API = in.newClient()
	}
	return in
}

// InstallFor starts the installation of one of Warren's systems. Its agents belong on
// the first gateway, and its users on the one that is returned.
func (t *Trial) InstallFor(system string) (*Installation, *rig.Gateway) {
	gateways := 1
	if system == WarrenMesh {
		gateways = 2
	}
	in := t.Install(1, gateways)
	return in, in.Gateways[gateways-1]
}

// Transport returns the agent's transport in one of Warren's systems.
func Transport(system string) string {
	if system == WarrenQUIC {
		return "quic"
	}
	return "websocket"
}

func (in *Installation) newClient() *restapi.Client {
	client := must.Get(restapi.NewClient(must.Get(clientconfig.Load(in.Config))(in.t)))(in.t)
	in.t.Cleanup(client.Close)
	return client
}

// CallEach makes count calls of the API, Workers at a time.
func (in *Installation) CallEach(count int, call func(client *restapi.Client, n int) error) {
	clients := make([]*restapi.Client, Workers) // A client keeps few connections, so each worker has its own.
	for i := range clients {
		clients[i] = in.newClient()
		defer clients[i].Close()
	}
	must.Do(in.t, cmp.Or(load.Each(Workers, count, func(worker, n int) error { return call(clients[worker], n) })...))
}

// Workload returns an RDEAgent.
func Workload(name string, services ...crds.Service) *crds.RDEAgent {
	return &crds.RDEAgent{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: Namespace},
		Spec:       crds.RDEAgentSpec{Owner: "bench", Services: services},
	}
}

// Put creates or replaces an RDEAgent.
func Put(client *restapi.Client, w *crds.RDEAgent) error {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Timeout)
	defer cancel()
	return client.Put(ctx, w)
}

// Declare creates an RDEAgent, and returns the settings that take its agent to the first gateway.
func (in *Installation) Declare(w *crds.RDEAgent) rig.Agent {
	must.Do(in.t, Put(in.API, w))
	return in.Gateways[0].Agent(must.Get(in.API.CreateAgentToken(context.Background(), w.Namespace, w.Name))(in.t))
}

// Expose declares a backend's services. It returns their endpoint at a gateway, and the agent's settings.
func (in *Installation) Expose(backend Backend, g *rig.Gateway, more ...crds.Service) (load.Endpoint, rig.Agent) {
	defer in.API.Close() // An open connection would count towards the gateway's figures.
	private := backend.HTTP("private")
	private.Access = crds.AccessOwner
	w := Workload("work", backend.HTTP("web"), backend.TCP("tcp", in.FirstTCPPort), private)
	w.Spec.Services = append(w.Spec.Services, more...)
	w.Spec.TTL = new(intstr.FromString("1h"))
	agent := in.Declare(w)
	return load.Endpoint{
		TCP: g.Addr(in.FirstTCPPort), HTTP: g.Addr(in.HTTPPort), Host: w.Host("web", "localhost"), PrivateHost: w.Host("private", "localhost"),
		Token: must.Get(in.API.CreateUserToken(context.Background(), w.Spec.Owner, false, time.Hour))(in.t),
	}, agent
}

// Domain is that of a LargeInstallation.
const Domain = "bench.test"

// A LargeInstallation has many RDEAgents without an agent, and one more, the live one, with an agent.
type LargeInstallation struct {
	*Installation
	Backend Backend
	Agent   *rig.Process
	// Size counts the RDEAgents without an agent, which are named w0, w1 and so on.
	Size int
}

// LiveWorkload returns the live RDEAgent of a LargeInstallation with the given services.
func LiveWorkload(services ...crds.Service) *crds.RDEAgent { return Workload("subject", services...) }

// InstallLarge starts a LargeInstallation of size zero, with so many ports for TCP services.
func (t *Trial) InstallLarge(tcpPorts int) *LargeInstallation {
	site := must.Get(t.NewSite(tcpPorts))(t)
	// Without the URL, the API's clients would look the domain up in DNS.
	o := rig.Options{Site: site, Flags: []string{"--domain", Domain, "--public-url", "https://" + rig.Loopback(site.HTTPSPort)}}
	in := &LargeInstallation{Backend: t.StartBackend(rig.Host{}), Installation: t.InstallOn("", o, []rig.Host{{}}, rig.Host{})}
	in.Agent = must.Get(t.Connect(in.Declare(LiveWorkload(in.Backend.HTTP("web")))))(t)
	return in
}

// Grow adds RDEAgents, and waits until the control plane has written their statuses and is idle.
func (in *LargeInstallation) Grow(size int, services func(n int) []crds.Service) {
	began := time.Now()
	in.CallEach(size-in.Size, func(client *restapi.Client, n int) error {
		return Put(client, Workload(fmt.Sprint("w", in.Size+n), services(in.Size+n)...))
	})
	created, control := time.Since(began), in.ControlPlanes[0].Process
	in.t.Eventually(func() error {
		before := in.t.Usage(control).CPU
		time.Sleep(Settle)
		if used := in.t.Usage(control).CPU - before; used > Settle.Seconds()/10 {
			return fmt.Errorf("the control plane still uses %.2f s of CPU in %v", used, Settle)
		}
		return nil
	})
	report.Progress("%d more RDEAgents: created after %.1f s, idle after %.1f s", size-in.Size, created.Seconds(), time.Since(began).Seconds())
	in.Size = size
}
