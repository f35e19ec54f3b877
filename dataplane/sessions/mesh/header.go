package mesh

import (
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/warren-rde/warren/internal/tunnel"
)

// Accepted is the byte with which a gateway answers a Header to say that it holds the agent.
// The other gateway sends no data before that, so until then it is free to try elsewhere.
const Accepted = 1

// AcceptedResumable takes its place if the stream is a path of a resumable connection. The
// agent's key follows it, and the other gateway then sends its tunnel.ResumeRequest.
const AcceptedResumable = 2

// LostService is the Service of a Header that opens nothing. It says that an agent has given
// up the session whose digest is in Agent.
const LostService = ".lost"

// A Stream leads to an agent.
type Stream struct {
	*tunnel.Stream
	// Agent is the agent's key if the stream is for a resumable connection, and otherwise empty.
	Agent string
}

// Answer returns what tells the other gateway that its stream has been joined to s.
func (s Stream) Answer() []byte {
	if s.Agent == "" {
		return []byte{Accepted}
	}
	return append([]byte{AcceptedResumable}, s.Agent...)
}

// readAnswer is the other side of Answer.
func (s *Stream) readAnswer() error {
	answer := make([]byte, tunnel.AgentKeySize)
	if _, err := io.ReadFull(s, answer[:1]); err != nil || answer[0] != AcceptedResumable {
		return err
	}
	_, err := io.ReadFull(s, answer)
	s.Agent = string(answer)
	return err
}

// A Header is the first line of a forwarded stream.
type Header struct {
	Cluster, UID, Service string
	// Client is unknown for a stream that many requests share.
	Client netip.Addr
	// Port is the service's port as the sender knows it, or zero if the sender does not say.
	Port uint32
	// SSH says that the sender has authorised the client for a shell.
	SSH bool
	// UDP says that the stream is a flow.
	UDP bool
	// Resumable asks for a path of a resumable connection, if the agent takes those.
	Resumable bool
	// Agent, if set, is the key of the only agent that will do.
	Agent string
}

func (h Header) String() string {
	client := "-"
	if h.Client.IsValid() {
		client = h.Client.String()
	}
	service := h.Service
	if h.UDP {
		service += tunnel.FlowSuffix
	}
	if h.Agent != "" {
		service += "@" + h.Agent // An older gateway knows no such service, where it would ignore a further field.
	}
	line := h.Cluster + " " + h.UID + " " + service + " " + client + " " + strconv.Itoa(int(h.Port))
	if h.SSH {
		line += " ssh"
	}
	if h.Resumable {
		line += " resume"
	}
	return line
}

// ParseHeader ignores fields that a later version may add.
func ParseHeader(line string) (Header, error) {
	fields := strings.Split(line, " ")
	if len(fields) < 4 {
		return Header{}, fmt.Errorf("%q is not the start of a forwarded stream", line)
	}
	h := Header{Cluster: fields[0], UID: fields[1], Service: fields[2]}
	h.Service, h.Agent, _ = strings.Cut(h.Service, "@")
	h.Service, h.UDP = strings.CutSuffix(h.Service, tunnel.FlowSuffix)
	h.Client, _ = netip.ParseAddr(fields[3])
	if len(fields) > 4 {
		port, _ := strconv.ParseUint(fields[4], 10, 16)
		h.Port = uint32(port)
	}
	options := fields[min(len(fields), 5):]
	h.SSH, h.Resumable = slices.Contains(options, "ssh"), slices.Contains(options, "resume")
	return h, nil
}
