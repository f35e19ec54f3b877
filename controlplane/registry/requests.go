package registry

import (
	"math"
	"net/netip"
	"strings"
	"time"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/setup"
)

const (
	maxID   = 128
	maxText = 256
	// maxSetupMessage leaves room for a command and its error.
	maxSetupMessage = 1024
	// maxIdle keeps what an agent claims within the years that a time can have.
	maxIdle = 100 * 365 * 24 * time.Hour
	// maxServices is above what an RDEAgent can have, and maxServiceName is the
	// longest name that it can give one.
	maxServices    = 256
	maxServiceName = 63
	// maxListenErrors keeps a gateway that can listen nowhere within one write.
	maxListenErrors = 2048
	// maxWakes does the same. Those that are left out get their turn as others end.
	maxWakes = 4096
)

type hello struct {
	id, name string
	mesh     netip.AddrPort
}

func parseHello(h *gatewaypb.Hello) (hello, error) {
	if h == nil {
		return hello{}, status.Error(codes.InvalidArgument, "the first request has no hello")
	}
	mesh, err := netip.ParseAddrPort(h.GetMeshAddress())
	if err != nil || mesh.Addr().IsUnspecified() || mesh.Port() == 0 {
		return hello{}, status.Errorf(codes.InvalidArgument, "the mesh address %q is not an IP address and port that other gateways can dial", printable(h.GetMeshAddress()))
	}
	return hello{id: h.GetGatewayId(), name: printable(h.GetName()), mesh: mesh}, checkID("gateway", h.GetGatewayId())
}

// checkID refuses an ID that cannot be one segment of a key.
func checkID(kind, id string) error {
	if id == "" || len(id) > maxID || strings.Contains(id, "/") {
		return status.Errorf(codes.InvalidArgument, "the %s ID %q must have 1 to %d bytes and no slash", kind, printable(id), maxID)
	}
	return nil
}

// parseRequest returns what Registration.Update takes.
func (h hello) parseRequest(request *gatewaypb.ReportRequest) (*store.Gateway, map[string]*store.Session, error) {
	sessions := map[string]*store.Session{}
	for _, session := range request.GetSessions() {
		sessions[session.GetId()] = h.session(session, request.GetNowMillis())
	}
	for _, id := range request.GetEndedSessionIds() {
		sessions[id] = nil
	}
	for id := range sessions {
		if err := checkID("session", id); err != nil {
			return nil, nil, err
		}
	}
	if request.GetState() == nil && request.GetHello() == nil {
		return nil, sessions, nil
	}
	gateway := &store.Gateway{
		Name: h.name, MeshAddress: h.mesh, Draining: request.GetState().GetDraining(),
		ListenErrors: map[uint16]string{}, Wakes: map[types.UID]uint64{},
	}
	for port, cause := range request.GetState().GetListenErrors() {
		if port <= math.MaxUint16 && len(gateway.ListenErrors) < maxListenErrors {
			gateway.ListenErrors[uint16(port)] = printable(cause)
		}
	}
	for uid, epoch := range request.GetState().GetWakes() {
		if len(uid) <= maxID && len(gateway.Wakes) < maxWakes {
			gateway.Wakes[types.UID(uid)] = epoch
		}
	}
	return gateway, sessions, nil
}

// session trims what the agent chose instead of refusing it, since an error
// would end the stream that all of the gateway's agents depend on.
func (h hello) session(s *gatewaypb.Session, nowMillis int64) *store.Session {
	session := &store.Session{
		WorkloadUID: types.UID(printable(s.GetWorkloadUid())),
		MeshAddress: h.mesh,
		AgentID:     printable(s.GetAgentId()),
		Agent: crds.AgentStatus{
			Host:      printable(s.GetAgentHost()),
			Version:   printable(s.GetAgentVersion()),
			Transport: printable(s.GetTransport()),
			Gateway:   h.name,
			Address:   printable(s.GetRemoteAddress()),
		},
		Services:   map[string]crds.ServiceState{},
		Activity:   parseActivity(s.GetActivity(), nowMillis),
		Setup:      parseSetup(s.GetSetup()),
		FoundPorts: parseFoundPorts(s.GetFoundPorts()),
	}
	for name, state := range s.GetServices() {
		if len(name) > maxServiceName || len(session.Services) == maxServices {
			continue
		}
		switch state {
		case gatewaypb.ServiceState_SERVICE_STATE_LISTENING:
			session.Services[name] = crds.ServiceListening
		case gatewaypb.ServiceState_SERVICE_STATE_NOT_LISTENING:
			session.Services[name] = crds.ServiceNotListening
		case gatewaypb.ServiceState_SERVICE_STATE_PORT_NOT_ALLOWED:
			session.Services[name] = crds.ServicePortNotAllowed
		case gatewaypb.ServiceState_SERVICE_STATE_NEEDS_SSH_FLAG:
			session.Services[name] = crds.ServiceNeedsSSHFlag
		case gatewaypb.ServiceState_SERVICE_STATE_AGENT_TOO_OLD:
			session.Services[name] = crds.ServiceAgentTooOld
		}
	}
	return session
}

// parseSetup drops a state that it does not know, because the state becomes a condition's reason.
func parseSetup(s *gatewaypb.Setup) *setup.Status {
	switch state := setup.State(s.GetState()); state {
	case setup.Running, setup.NeedsKey, setup.Failed, setup.Done:
		return &setup.Status{State: state, Message: printableUpTo(s.GetMessage(), maxSetupMessage), Rebuild: printable(s.GetRebuild())}
	}
	return nil
}

func parseFoundPorts(found *gatewaypb.FoundPorts) map[uint16]string {
	if found == nil {
		return nil
	}
	ports := map[uint16]string{}
	for port, label := range found.GetLabels() {
		if port != 0 && port <= math.MaxUint16 && len(ports) < crds.MaxAutoPorts {
			ports[uint16(port)] = printable(label)
		}
	}
	return ports
}

var frozenNeeds = map[gatewaypb.FrozenNeed]workloads.Need{
	gatewaypb.FrozenNeed_FROZEN_NEED_NOTHING: workloads.NeedsNothing,
	gatewaypb.FrozenNeed_FROZEN_NEED_THAW:    workloads.NeedsThaw,
	gatewaypb.FrozenNeed_FROZEN_NEED_WAKE:    workloads.NeedsWake,
	gatewaypb.FrozenNeed_FROZEN_NEED_STOP:    workloads.NeedsStop,
}

func parseActivity(a *gatewaypb.Activity, nowMillis int64) *workloads.Report {
	if a == nil {
		return nil
	}
	activity := &workloads.Report{Epoch: a.GetEpoch(), Note: printable(a.GetNote()), Doubt: printable(a.GetDoubt()), Command: a.GetCommand(), CanFreeze: a.GetCanFreeze()}
	idle := time.Duration(min(max(nowMillis-a.GetIdleSinceMillis(), 0), maxIdle.Milliseconds())) * time.Millisecond
	idleSince := time.Now().Add(-idle).UTC().Round(time.Second)
	switch a.GetState() {
	case gatewaypb.ActivityState_ACTIVITY_STATE_IDLE:
		activity.IdleSince = idleSince
	case gatewaypb.ActivityState_ACTIVITY_STATE_DUE:
		activity.State, activity.IdleSince = workloads.Due, idleSince
	case gatewaypb.ActivityState_ACTIVITY_STATE_DORMANT:
		activity.State, activity.Need, activity.Running = workloads.Dormant, frozenNeeds[a.GetNeed()], printable(a.GetRunning())
		if activity.Need != "" {
			activity.IdleSince = idleSince
		}
	case gatewaypb.ActivityState_ACTIVITY_STATE_EXITED:
		activity.State = workloads.Exited
	}
	for _, name := range a.GetStarting() {
		if len(name) <= maxServiceName && len(activity.Starting) < maxServices {
			activity.Starting = append(activity.Starting, name)
		}
	}
	return activity
}

// printable makes text fit to be stored and shown in a terminal.
func printable(text string) string { return printableUpTo(text, maxText) }

func printableUpTo(text string, limit int) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || r == unicode.ReplacementChar {
			return -1
		}
		return r
	}, text[:min(len(text), limit)])
}
