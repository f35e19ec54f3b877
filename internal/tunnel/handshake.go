package tunnel

import (
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode"
)

// The transports that an agent can use.
const (
	WebSocket = "websocket"
	QUIC      = "quic"
)

// The kinds of session that are not an agent's.
const (
	kindMesh    = "tls"     // between gateways
	kindConnect = "connect" // the WebSocket from a user to a gateway
)

// HandshakeTimeout bounds each step from dialling to the first control message.
const HandshakeTimeout = 10 * time.Second

// TokenPrefix begins an agent's token. It lets programs, people and scanners of leaked secrets
// distinguish that from a user's token.
const TokenPrefix = "wra_"

// Credentials are what an agent presents to be admitted.
type Credentials struct {
	Token string `json:"token"`
	// Workload, if set, is the [NAMESPACE/]NAME that the token must belong to.
	Workload string `json:"workload,omitempty"`
	// LastUID is the UID of the RDEAgent that the agent has served before, if any. When
	// that has been deleted, an unknown token is refused with 410 in place of 401.
	LastUID string `json:"lastUID,omitempty"`
}

// A Refusal is a server's answer to an agent or a user that it does not admit.
type Refusal struct {
	// Status is an HTTP status code, on QUIC too.
	Status int
	// Reason is the value of ErrorHeader. Only a WebSocket has one.
	Reason  string
	Message string
}

func (r *Refusal) Error() string {
	text := fmt.Sprintf("the server answered %d %s", r.Status, http.StatusText(r.Status))
	if message := Printable(r.Message, 300); message != "" {
		text += ": " + message
	}
	return text
}

// Printable makes text from the other end fit for a log or a terminal: one line
// of at most limit bytes, with no control characters.
func Printable(text string, limit int) string {
	text, _, _ = strings.Cut(strings.TrimSpace(text), "\n")
	text = strings.ToValidUTF8(text[:min(len(text), limit)], "")
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, text)
}
