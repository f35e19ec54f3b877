// Package link joins the agent to warren-workspace, which runs in the workload's container.
//
// warren-workspace, the Client, dials a Unix socket in the share directory, where the agent's Server
// listens. Each message is a line of JSON. An SSH connection travels as the descriptor of a socket
// of its own, so that none can hold up another. Either end may restart, or be a newer release.
// The Server trusts nothing that it reads.
package link

import (
	"bufio"
	"encoding/json"
	"io"

	"github.com/warren-rde/warren/internal/setup"
)

const (
	socketName = "link.sock"

	// MaxAnswer bounds the body of the control plane's answer to a call.
	MaxAnswer = 2 << 20
	// maxToAgent and maxToWorkspace bound a message.
	maxToAgent     = 2 * setup.MaxPlan
	maxToWorkspace = 2 * MaxAnswer

	maxPorts  = 256
	maxLabel  = 64
	maxStatus = 512
	maxNotice = 4096
)

// toAgent is a message from the workspace. One field is set.
type toAgent struct {
	// Report comes at the start, and again at each change.
	Report *report `json:"report,omitempty"`
	Call   *call   `json:"call,omitempty"`
	// CPUMicros is the processor time that the container has used in all.
	CPUMicros *int64 `json:"cpuMicros,omitempty"`
}

type report struct {
	Setup     *setup.Status         `json:"setup,omitempty"`
	Ports     []setup.PortAttribute `json:"ports,omitempty"`
	Terminals int                   `json:"terminals,omitempty"`
	// Inputs grows when someone types.
	Inputs uint64 `json:"inputs,omitempty"`
}

// A call asks the agent to get the secrets, to put a plan, or to give the link to User.
type call struct {
	ID   uint64          `json:"id"`
	User *int            `json:"user,omitempty"`
	Path string          `json:"path,omitempty"`
	Body json.RawMessage `json:"body,omitempty"`
}

// toWorkspace is a message from the agent. One field is set.
type toWorkspace struct {
	// Refused says why the agent closes the link at once.
	Refused string `json:"refused,omitempty"`
	// SSH comes with a connection's descriptor.
	SSH    bool    `json:"ssh,omitempty"`
	Notice string  `json:"notice,omitempty"`
	Answer *answer `json:"answer,omitempty"`
}

// An answer has the control plane's HTTP status and body, or else the reason why there are none.
type answer struct {
	ID     uint64 `json:"id"`
	Status int    `json:"status,omitempty"`
	Body   []byte `json:"body,omitempty"`
	Error  string `json:"error,omitempty"`
}

// readMessages passes each message to handle, until that or reading fails.
func readMessages[Message any](r io.Reader, limit int, handle func(Message) error) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, limit)
	for lines.Scan() {
		var message Message
		if err := json.Unmarshal(lines.Bytes(), &message); err != nil {
			return err
		}
		if err := handle(message); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return io.EOF
}

func encode(message any) []byte {
	line, _ := json.Marshal(message) // The messages have only plain fields, and JSON that has been checked.
	return append(line, '\n')
}
