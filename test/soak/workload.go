package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

const (
	namespace                       = "default"
	longLivedOwner, shortLivedOwner = "alice", "bob"
	ttl                             = 2 * time.Second
)

var transports = []string{"websocket", "quic"}

// A role says what is done to a long-lived workload.
type role string

const (
	// A stable workload has no fault done to its agent or its tunnel, so none of its errors is excused.
	stable role = "stable"
	// A roaming workload has its tunnel cut, and moved to a gateway that is about to be restarted.
	roaming role = "roaming"
	// A restarted workload has its agent restarted, and the gateway that holds it.
	restarted role = "restarted"
	// A sleeping workload roams too, and its backends are a command that sleeps.
	sleeping role = "sleeping"
)

// These are the services. Those of one protocol share a backend.
const (
	web, privateWeb, h2cWeb = "web", "private-web", "h2c"
	tcp, privateTCP         = "tcp", "private-tcp"
)

// A workload is an RDEAgent with its agent. Only the agent of a long-lived one changes.
type workload struct {
	*crds.RDEAgent
	role role
	// backendPort is the first port of its backends, and port is where the gateways offer the service tcp.
	backendPort, port int
	settings          rig.Agent
	// relay stands for the network and the load balancer before the gateways.
	relay *rig.Relay
	home  *gateway
	agent *rig.Process
}

func newWorkload(name, owner string, backendPort int) *workload {
	w := &workload{backendPort: backendPort, RDEAgent: &crds.RDEAgent{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace}, Spec: crds.RDEAgentSpec{Owner: owner},
	}}
	w.Spec.Services = []crds.Service{w.tcpService(tcp, crds.AccessPublic), w.httpService(web, crds.AccessPublic)}
	return w
}

func (w *workload) tcpService(name string, access crds.Access) crds.Service {
	return crds.Service{Name: name, Port: int32(w.backendPort), Protocol: crds.ProtocolTCP, Access: access}
}

func (w *workload) httpService(name string, access crds.Access) crds.Service {
	return crds.Service{Name: name, Port: int32(w.backendPort + 1), Protocol: crds.ProtocolHTTP, Access: access}
}

// addWorkload returns once a long-lived workload is served at every gateway.
func (s *soak) addWorkload(ctx context.Context, t must.TB, r role, transport string, home *gateway) {
	port := must.Get(s.rig.Ports(2))(t)
	w := newWorkload(fmt.Sprint(r, "-", transport), longLivedOwner, port)
	h2c := w.httpService(h2cWeb, crds.AccessPublic)
	h2c.AppProtocol = crds.AppProtocolH2C
	w.Spec.Services = append(w.Spec.Services, h2c, w.httpService(privateWeb, crds.AccessOwner), w.tcpService(privateTCP, crds.AccessOwner))
	w.role, w.home, w.relay = r, home, must.Get(s.rig.Relay(home.Addr(home.HTTPSPort)))(t)
	w.settings = rig.Agent{Server: "wss://" + w.relay.Addr, CAFile: home.CAFile, Transport: transport}
	if r != restarted {
		w.settings.Env = []string{traceSetting(s.sampleInterval())}
	}
	if r == sleeping {
		w.Spec.TTL = new(intstr.FromString(ttl.String()))
		w.settings.Flags = []string{"--", "env", "-u", "GODEBUG", must.Get(os.Executable())(t), commandArgument, w.Name, fmt.Sprint(port)}
	} else {
		// The backends wait for their connections, so they must stop after the agent, which starts later.
		s.rig.Cleanup(must.Get(serveBackends(w.Name, port, &s.ledger))(t))
	}
	s.workloads = append(s.workloads, w)
	must.Do(t, s.declare(ctx, w))
	must.Do(t, s.startAgent(w))
	must.Do(t, s.awaitService(ctx, s.gateways, w))
}

// declare creates the RDEAgent and its agent's token, and learns its port.
func (s *site) declare(ctx context.Context, w *workload) (err error) {
	if err := s.admin.Put(ctx, w.RDEAgent); err != nil {
		return err
	}
	if w.settings.Token, err = s.admin.CreateAgentToken(ctx, namespace, w.Name); err != nil {
		return err
	}
	return poll(ctx, func() error {
		stored, err := s.admin.Get(ctx, namespace, w.Name)
		if err != nil {
			return err
		}
		for _, service := range stored.Status.Services {
			if service.Port != 0 {
				w.port = int(service.Port)
				return nil
			}
		}
		return fmt.Errorf("%s has no port", w.Name)
	})
}

func (s *site) startAgent(w *workload) (err error) {
	if w.agent, err = s.rig.Start(w.settings.Command()); err != nil {
		return err
	}
	w.agent.Name = "agent of " + w.Name
	return w.agent.WaitLog("connected", "transport=")
}

// poll is rig.Poll, but gives up when ctx ends.
func poll(ctx context.Context, check func() error) error {
	err := rig.Poll(rig.Timeout, func() error {
		if ctx.Err() != nil {
			return nil
		}
		return check()
	})
	return cmp.Or(err, ctx.Err())
}
