package tunnel

import (
	"bufio"
	"context"
	"encoding/json"
	"time"

	"github.com/warren-rde/warren/internal/setup"
)

// Version is the protocol version that this build speaks.
const Version = 1

// controlName cannot be the name of a service, because those are DNS labels.
const controlName = ".control"

// AgentState is what an agent says on the control stream.
type AgentState struct {
	Version  int      `json:"version"`
	Features []string `json:"features,omitempty"`
	// ID is random for each agent process.
	ID    string `json:"id"`
	Host  string `json:"host,omitempty"`
	Build string `json:"build,omitempty"`
	// Services says, by name, which accept connections.
	Services map[string]Readiness `json:"services,omitempty"`
	// Leaving asks the gateway to open no more streams on this session, and to
	// close it when the open ones have ended.
	Leaving bool         `json:"leaving,omitempty"`
	Sleep   *SleepReport `json:"sleep,omitempty"`
	// Ports are those that the workload listens on beyond its services, up to GatewayState.AutoPorts.
	// They are nil until the agent has looked, and the ports of an earlier agent keep their links meanwhile.
	Ports []FoundPort `json:"ports,omitzero"`
	// Setup is how far the workload's setup has come, if it has one.
	Setup *setup.Status `json:"setup,omitempty"`
	// Grants are those of the users' connections that are detached.
	Grants [][]byte `json:"grants,omitempty"`
	// Lost has the Session of each earlier session that has lately stopped working. Its gateway may not know yet.
	Lost []string `json:"lost,omitempty"`
}

// A gateway heeds this many of an agent's Grants, and of its Lost sessions.
const (
	MaxGrants = 512
	MaxLost   = 8
)

// MaxPortLabel bounds the label of a FoundPort.
const MaxPortLabel = 64

// A FoundPort is a port that an agent has found in use.
type FoundPort struct {
	Port  uint16 `json:"port"`
	Label string `json:"label,omitempty"`
}

// Readiness is what an agent knows of one service.
type Readiness string

// The values of Readiness.
const (
	Up         Readiness = "up"
	Down       Readiness = "down"
	NotAllowed Readiness = "not-allowed"
)

// GatewayState is what a gateway says on the control stream.
type GatewayState struct {
	Version  int      `json:"version"`
	Features []string `json:"features,omitempty"`
	// Gateway is the name of this gateway.
	Gateway string `json:"gateway,omitempty"`
	// Workload is the NAMESPACE/NAME that the agent's token belongs to.
	Workload string `json:"workload"`
	// UID distinguishes that RDEAgent from an earlier or later one of the same name.
	UID      string    `json:"uid,omitempty"`
	Services []Service `json:"services"`
	// Draining asks the agent to connect elsewhere and then leave.
	Draining bool `json:"draining,omitempty"`
	// Standby tells that another agent serves the workload at present.
	Standby bool `json:"standby,omitempty"`
	// Sleep is absent for a workload that is not expected to sleep.
	Sleep *SleepOrder `json:"sleep,omitempty"`
	// AutoPorts is how many ports the agent may report beyond its services.
	AutoPorts int `json:"autoPorts,omitempty"`
	// SSHKeys is only for an agent with FeatureSSHKeys.
	SSHKeys *SSHKeys `json:"sshKeys,omitempty"`
	// Session names this session.
	Session string `json:"session,omitempty"`
	// Revoked has the Digest of each of the agent's Grants that no longer gives access.
	Revoked []string `json:"revoked,omitempty"`
}

// The features that an agent can announce.
const (
	// FeatureSSHKeys says that it keeps an authorized_keys file.
	FeatureSSHKeys = "ssh-keys"
	// FeatureStreamPorts says that it takes streams named SERVICE:PORT. A stream can overtake the message
	// that moves its service to another port, and must not reach the old port under the new access rules.
	FeatureStreamPorts = "stream-ports"
	// FeatureSSH says that it serves the protocol SSH. No other agent is told of such a service.
	FeatureSSH = "ssh"
	// FeatureResume says that it takes resumable connections.
	FeatureResume = "resume"
)

// ProtocolSSH is the Protocol of a Service that Warren serves itself. Its Port is zero.
const ProtocolSSH = "SSH"

// SSHKeys are a workload's keys, as lines of an authorized_keys file.
type SSHKeys struct {
	Lines []string `json:"lines,omitempty"`
	// Omitted counts the keys that did not fit in a message.
	Omitted int `json:"omitted,omitempty"`
}

// FitSSHKeys returns as many of the first lines as leave room for the rest of a message.
func FitSSHKeys(lines []string) *SSHKeys {
	room := maxMessage * 3 / 4
	for i, line := range lines {
		encoded, _ := json.Marshal(line) // Encoding a string cannot fail.
		room -= len(encoded) + 1
		if room < 0 {
			return &SSHKeys{Lines: lines[:i], Omitted: len(lines) - i}
		}
	}
	return &SSHKeys{Lines: lines}
}

// Service is a port that an agent serves.
type Service struct {
	Name     string `json:"name"`
	Port     uint16 `json:"port"`
	Protocol string `json:"protocol"`
	// OwnerAdded says that the workspace's owner chose the port, and not an administrator.
	OwnerAdded bool `json:"ownerAdded,omitempty"`
	// Found says that the service exists only because an agent has reported its port.
	Found bool `json:"found,omitempty"`
}

// Control is the control stream. Each message is one line of JSON with the
// sender's whole state. A newer message therefore replaces one that is still waiting,
// and an end that does not read costs the other nothing.
type Control[In, Out any] struct {
	stream *Stream
	reader *bufio.Reader
	sender backgroundSender[Out]
}

func newControl[In, Out any](stream *Stream) *Control[In, Out] {
	c := &Control[In, Out]{stream: stream, reader: bufio.NewReaderSize(stream, 256)}
	c.sender.send = func(state Out) {
		if err := writeMessage(stream, state); err != nil {
			stream.session.fail(err)
		}
	}
	return c
}

// AgentControl is the agent's end of the control stream.
type AgentControl = Control[GatewayState, AgentState]

// GatewayControl is the gateway's end of the control stream.
type GatewayControl = Control[AgentState, GatewayState]

// OpenControl opens the control stream and exchanges the first messages.
func OpenControl(ctx context.Context, s *Session, hello AgentState) (*AgentControl, GatewayState, error) {
	defer context.AfterFunc(ctx, func() { s.fail(ctx.Err()) })()
	stream, err := s.Open(ctx, controlName)
	if err != nil {
		return nil, GatewayState{}, err
	}
	c := newControl[GatewayState, AgentState](stream)
	c.Send(hello)
	state, err := c.Receive()
	return c, state, err
}

// AcceptControl accepts the control stream and reads the agent's first message.
func AcceptControl(s *Session) (*GatewayControl, AgentState, error) {
	defer time.AfterFunc(HandshakeTimeout, func() { s.fail(errSilent) }).Stop()
	stream, err := s.acceptNamed(controlName)
	if err != nil {
		return nil, AgentState{}, err
	}
	c := newControl[AgentState, GatewayState](stream)
	state, err := c.Receive()
	return c, state, err
}

// Send tells the other end a new state. It does not block.
func (c *Control[In, Out]) Send(state Out) {
	c.sender.update(func(Out) Out { return state })
}

// Receive waits for the other end's next state. An error ends the session.
func (c *Control[In, Out]) Receive() (state In, err error) {
	if err := readMessage(c.reader, &state); err != nil {
		c.stream.session.fail(err)
	}
	// Messages that are still buffered when the session ends no longer count.
	return state, c.stream.session.Err()
}
