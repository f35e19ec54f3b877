// Package hold lets a program inside a workload keep that workload awake.
//
// The client connects to the agent's Unix socket and sends the line
// "hold NAME". The agent answers "ok" or "no REASON". After "ok", the hold lasts
// as long as the connection.
package hold

import (
	"bufio"
	"io"
	"strings"
	"time"
	"unicode"
)

const (
	socketVariable = "WARREN_AGENT_SOCKET"
	// sharedSocket is the socket's name beside the shared copy of the program.
	sharedSocket = "agent.sock"

	maxHolds = 128
	maxName  = 64
	maxLine  = 512
	// handshakeTimeout bounds the exchange of the two lines.
	handshakeTimeout = 10 * time.Second
)

func readLine(r io.Reader) (string, error) {
	line, err := bufio.NewReader(io.LimitReader(r, maxLine)).ReadString('\n')
	return strings.TrimSuffix(line, "\n"), err
}

// printable returns at most limit bytes of s, fit for a log or a terminal.
func printable(s string, limit int) string {
	s = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || r == unicode.ReplacementChar {
			return '?'
		}
		return r
	}, s)
	return strings.ToValidUTF8(s[:min(len(s), limit)], "")
}
