package main

import (
	"context"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/rig"
)

const (
	namespace = "default"
	// resident owns the long-lived workloads, and visitor those that come and go.
	resident, visitor = "alice", "bob"
	ttl               = 2 * time.Second
)

var transports = []string{"websocket", "quic"}

// A role says what is done to a long-lived workload.
type role string

const (
	// Nothing happens to its agent or its tunnel, so no error of its has an excuse.
	anchored role = "anchored"
	// Its tunnel is cut, and moved to the mortal gateway before that is restarted.
	roaming role = "roaming"
	// Its agent is restarted, and so is the gateway that holds it.
	mortal role = "mortal"
	// It roams too, and its backends are a command that sleeps.
	sleepy role = "sleepy"
)

// The services. Those of one protocol share a backend.
const (
	web, privateWeb, h2cWeb = "web", "private-web", "h2c"
	tcp, privateTCP         = "tcp", "private-tcp"
)

// A workload is an RDEAgent with its agent. Only the agent of a long-lived one changes.
type workload struct {
	*crds.RDEAgent
	role role
	// backendPort is the first of serveBackends', and port the gateways' for the service tcp.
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
func (s *soak) addWorkload(ctx context.Context, r role, transport string, home *gateway) error {
	port, err := s.rig.Ports(2)
	if err != nil {
		return err
	}
	w := newWorkload(fmt.Sprint(r, "-", transport), resident, port)
	h2c := w.httpService(h2cWeb, crds.AccessPublic)
	h2c.AppProtocol = crds.AppProtocolH2C
	w.Spec.Services = append(w.Spec.Services, h2c, w.httpService(privateWeb, crds.AccessOwner), w.tcpService(privateTCP, crds.AccessOwner))
	if w.relay, err = s.rig.Relay(home.Addr(home.HTTPSPort)); err != nil {
		return err
	}
	w.role, w.home = r, home
	w.settings = rig.Agent{Server: "wss://" + w.relay.Addr, CAFile: home.CAFile, Transport: transport}
	if r != mortal {
		w.settings.Env = []string{traceSetting(s.sampleInterval())}
	}
	if r == sleepy {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		w.Spec.TTL = new(intstr.FromString(ttl.String()))
		w.settings.Flags = []string{"--", "env", "-u", "GODEBUG", self, commandArgument, w.Name, fmt.Sprint(port)}
	} else {
		stop, err := serveBackends(w.Name, port, &s.ledger)
		if err != nil {
			return err
		}
		s.closers = append(s.closers, stop)
	}
	s.workloads = append(s.workloads, w)
	if err := s.declare(ctx, w); err != nil {
		return err
	}
	if err := s.startAgent(w); err != nil {
		return err
	}
	return s.awaitService(ctx, s.gateways, w)
}

// declare creates the RDEAgent and its agent's token, and learns its port.
func (s *site) declare(ctx context.Context, w *workload) (err error) {
	if _, _, err := s.admin.Put(ctx, w.RDEAgent, false); err != nil {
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
			if w.port = int(service.Port); w.port != 0 {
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
	if err != nil {
		return err
	}
	return ctx.Err()
}
